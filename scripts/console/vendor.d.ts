// The globals that the vendored scripts define.
declare const ace: typeof import("ace-builds");
declare const uPlot: typeof import("uplot");
