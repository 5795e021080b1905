//! `wasi:http` with none of the SDK's checks. An error is the interface's own code.

use toolcell_sdk::serde_json::json;
use toolcell_sdk::{Error, Result, data, tool};
use wasip2::http::outgoing_handler::handle;
use wasip2::http::types::{
    Fields, IncomingBody, IncomingResponse, Method, OutgoingBody, OutgoingRequest, RequestOptions, Scheme,
    http_error_code,
};
use wasip2::io::streams::{OutputStream, StreamError};

use crate::hex;

/// A request. Nothing in it is checked or normalised.
#[data]
#[derive(Default)]
#[serde(default)]
pub(crate) struct Request {
    tls: bool,
    authority: String,
    path: Option<String>,
    method: Option<String>,
    headers: Vec<Vec<String>>,
    upload: Option<Upload>,
    times: Option<u32>,
    connect_ms: Option<u64>,
    first_byte_ms: Option<u64>,
    between_bytes_ms: Option<u64>,
}

/// A body of no stated length.
#[data]
#[derive(Clone, Copy, PartialEq)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Upload {
    Whole,
    WithTrailers,
    /// Starts it, waits for the response, and crashes.
    Crash,
    Endless,
}

fn code(error: impl std::fmt::Debug) -> Error {
    Error::new(format!("{error:?}"))
}

/// Sends a request `times` times, and reports in hex all that it could read of the last response.
#[tool]
pub(crate) fn raw(request: Request) -> Result<String> {
    (0..request.times.unwrap_or(1)).try_fold(String::new(), |_, _| send(&request))
}

fn send(request: &Request) -> Result<String> {
    let outgoing = build(request)?;
    let options = RequestOptions::new();
    let nanoseconds = |ms: Option<u64>| ms.map(|ms| ms.saturating_mul(1_000_000));
    options.set_connect_timeout(nanoseconds(request.connect_ms)).map_err(code)?;
    options.set_first_byte_timeout(nanoseconds(request.first_byte_ms)).map_err(code)?;
    options.set_between_bytes_timeout(nanoseconds(request.between_bytes_ms)).map_err(code)?;

    let body = request.upload.map(|_| outgoing.body()).transpose().map_err(code)?;
    let sent_headers = outgoing.headers();
    let pending = handle(outgoing, Some(options)).map_err(code)?;
    if let Some((upload, body)) = request.upload.zip(body) {
        write(&body.write().map_err(code)?, upload);
        if upload == Upload::Crash {
            pending.subscribe().block();
            panic!("told to crash with the body unfinished");
        }
        let trailers = Fields::from_list(&[("x-trailer".into(), b"late".to_vec())]).map_err(code)?;
        OutgoingBody::finish(body, (upload == Upload::WithTrailers).then_some(trailers)).map_err(code)?;
    }
    pending.subscribe().block();
    let response = pending.get().ok_or("not ready")?.map_err(code)?.map_err(code)?;
    report(&response, &sent_headers)
}

fn build(request: &Request) -> Result<OutgoingRequest> {
    let fields = Fields::new();
    for header in &request.headers {
        fields.append(&header[0], header[1].as_bytes()).map_err(code)?;
    }
    let outgoing = OutgoingRequest::new(fields);
    let method = Method::Other(request.method.clone().unwrap_or("GET".into()));
    outgoing.set_method(&method).map_err(|()| "bad method")?;
    outgoing.set_scheme(Some(if request.tls { &Scheme::Https } else { &Scheme::Http })).map_err(code)?;
    outgoing.set_authority(Some(&request.authority)).map_err(|()| "bad authority")?;
    outgoing.set_path_with_query(request.path.as_deref()).map_err(|()| "bad path")?;
    Ok(outgoing)
}

fn write(stream: &OutputStream, upload: Upload) {
    if upload != Upload::Endless {
        _ = stream.blocking_write_and_flush(b"part");
        return;
    }
    let (writable, chunk) = (stream.subscribe(), vec![b'x'; 64 << 10]);
    while let Ok(permit) = stream.check_write() {
        _ = stream.write(&chunk[..chunk.len().min(permit as usize)]);
        writable.block();
    }
}

fn report(response: &IncomingResponse, sent_headers: &Fields) -> Result<String> {
    let body = response.consume().map_err(code)?;
    let (stream, mut bytes) = (body.stream().map_err(code)?, Vec::new());
    loop {
        match stream.blocking_read(64 << 10) {
            Ok(chunk) => bytes.extend(chunk),
            Err(StreamError::Closed) => break,
            Err(StreamError::LastOperationFailed(error)) => {
                return Err(format!("{:?} after [{}]", http_error_code(&error), hex(&bytes)).into());
            }
        }
    }
    drop(stream);
    let trailers = IncomingBody::finish(body);
    trailers.subscribe().block();
    let trailers = trailers.get().ok_or("not ready")?.map_err(code)?.map_err(code)?;

    let mut head = Vec::new();
    for fields in [Some(&response.headers()), trailers.as_ref(), Some(sent_headers)].into_iter().flatten() {
        for (name, value) in fields.entries() {
            head.extend([name.as_bytes(), b": ", &value, b"\n"].concat());
        }
    }
    Ok(json!({"status": response.status(), "head": hex(&head), "body": hex(&bytes)}).to_string())
}
