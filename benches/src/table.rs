//! Rows of text as a table. The first row is the header.

/// As Markdown, or with aligned columns.
pub fn show(rows: &[Vec<String>], as_markdown: bool) -> String {
    if as_markdown { markdown(rows) } else { aligned(rows) }
}

pub fn aligned(rows: &[Vec<String>]) -> String {
    let width = |column| rows.iter().filter_map(|row| row.get(column)).map(length).max();
    let widths: Vec<_> = (0..).map_while(width).collect();
    let line = |row: &Vec<String>| {
        let cells = row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}"));
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned() + "\n"
    };
    rows.iter().map(line).collect()
}

pub fn markdown(rows: &[Vec<String>]) -> String {
    let mut lines: Vec<_> = rows.iter().map(|row| format!("| {} |\n", row.join(" | "))).collect();
    if let Some(header) = rows.first() {
        lines.insert(1, "|---".repeat(header.len()) + "|\n");
    }
    lines.concat()
}

fn length(cell: impl AsRef<str>) -> usize {
    cell.as_ref().chars().count()
}
