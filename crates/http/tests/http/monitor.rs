//! `/health` and `/metrics`.

use crate::support::get;
use eywa_http::{Metrics, Monitor};

const LOCAL: &[&str] = &["Host: localhost"];

#[test]
fn metrics_are_openmetrics_text_with_escaped_labels() {
    let metrics = || {
        let samples = [(vec![("stream", "a\"b\\c\nd".into())], 2_u64.into())];
        Metrics::default().with("lag", "Lag.", 0.5).with_each("rows_total", "Rows.", samples)
    };
    let monitor = Monitor::start("localhost:0", metrics, || None).unwrap();
    let expected = r#"# HELP lag Lag.
# TYPE lag gauge
lag 0.5
# HELP rows Rows.
# TYPE rows counter
rows_total{stream="a\"b\\c\nd"} 2
# EOF
"#;
    assert_eq!(
        get(monitor.address(), "/metrics", LOCAL).split_once("\r\n\r\n").unwrap().1,
        expected
    );
    assert!(get(monitor.address(), "/health", LOCAL).ends_with("ok\n"));
    assert!(get(monitor.address(), "/metrics", &["Host: localhost.example"]).starts_with("403"));
}

#[test]
fn health_names_what_has_failed() {
    let monitor =
        Monitor::start("127.0.0.1:0", Metrics::default, || Some("a cause".into())).unwrap();
    let health = get(monitor.address(), "/health", LOCAL);
    assert!(health.starts_with("503") && health.ends_with("a cause\n"), "{health}");
}

#[test]
fn a_monitor_stays_on_loopback() {
    let error = Monitor::start("0.0.0.0:0", Metrics::default, || None).err().unwrap();
    assert!(error.to_string().contains("loopback only"));
}
