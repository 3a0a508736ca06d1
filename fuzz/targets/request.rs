//! A request's target, and on further lines the values of the headers that the endpoint reads.

#![no_main]

const HEADERS: [&str; 5] = ["authorization", "host", "origin", "accept", "sec-fetch-site"];
const TOKEN: &str = "key";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut lines = input.split(|&byte| byte == b'\n');
    let uri = lines.next().unwrap_or_default();
    let headers: Vec<_> =
        HEADERS.into_iter().zip(lines).filter(|(_, text)| !text.is_empty()).collect();
    if ftrace_http::fuzzing::is_admitted(uri, &headers, TOKEN) == Some(true) {
        let ("authorization", offer) = headers[0] else { panic!("admitted without a token") };
        let offer = String::from_utf8_lossy(offer);
        assert!(offer.trim().ends_with(TOKEN) || offer.to_lowercase().starts_with("basic "));
    }
    assert_ne!(ftrace_http::fuzzing::is_admitted(uri, &headers, ""), Some(true));
});
