use eywa_model::Duration;
use eywa_syntax::parse_duration;

#[test]
fn every_spelling_gives_its_microseconds() {
    for (text, micros) in [
        ("PT3S", 3_000_000),
        ("p1d", 86_400_000_000),
        ("P1DT1H1M1.5S", 90_061_500_000),
        ("P2W", 1_209_600_000_000),
        ("PT0.000001S", 1),
        ("500ms", 500_000),
        ("3S", 3_000_000),
        ("5m", 300_000_000),
        ("1.5h", 5_400_000_000),
        ("1h30m", 5_400_000_000),
        ("1d", 86_400_000_000),
        ("4000", 4_000_000),
        ("0s", 0),
    ] {
        assert_eq!(parse_duration(text), Ok(Duration(micros)), "{text}");
    }
}

#[test]
fn what_has_no_exact_length_is_refused_with_the_reason() {
    for (text, reason) in [
        ("P1M", "months or years"),
        ("P1Y", "months or years"),
        ("2months", "months or years"),
        ("99999999999999999999999d", "too long"),
        ("106751992d", "too long"),
        ("PT0.0000001S", "finer"),
        ("", "not a duration"),
        ("PT", "not a duration"),
        ("P1DT", "not a duration"),
        ("PT5", "not a duration"),
        ("-1s", "not a duration"),
        ("1m30", "not a duration"),
        ("1s1s", "not a duration"),
    ] {
        assert!(parse_duration(text).unwrap_err().message.contains(reason), "{text}");
    }
}
