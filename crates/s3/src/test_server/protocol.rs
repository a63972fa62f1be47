//! S3's requests and replies, as far as bucketlog uses them.

use std::collections::HashMap;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::Bytes;
use futures_util::stream;
use http_body_util::combinators::UnsyncBoxBody;
use http_body_util::{BodyExt, StreamBody};
use hyper::body::{Frame, Incoming};
use hyper::http::request::Parts;
use hyper::{Method, Request, Response};
use md5::{Digest, Md5};
use percent_encoding::percent_decode_str;
use quick_xml::escape::escape;
use tokio::time::sleep;

use super::{ACCESS_KEY, BUCKET, Fault, REGION, State};
use crate::{Bucket, Put};

const PIECE_BYTES: usize = 64 * 1024;

/// Any error makes the server hang up.
type HangUp = Box<dyn std::error::Error + Send + Sync>;
type Reply = Result<Response<Bytes>, HangUp>;

pub(super) async fn handle(
    state: Arc<State>,
    request: Request<Incoming>,
) -> Result<Response<UnsyncBoxBody<Bytes, HangUp>>, HangUp> {
    let (head, body) = request.into_parts();
    (state.requests.lock()).push(format!("{} {}", head.method, head.uri.path()));
    let write_fault = (*state.write_fault.lock()).filter(|_| head.method != Method::GET);
    let fault = write_fault.or_else(|| state.faults.lock().pop_front());
    match fault {
        Some(Fault::Silence) => pending().await,
        Some(Fault::HangUp) => return Err("hanging up".into()),
        _ => {}
    }
    let body = receive(body, fault).await?;
    let mut reply = answer(&state, &head, body, fault).await?;
    if fault == Some(Fault::LoseReply) {
        return Err("losing the reply".into());
    }
    let length = reply.body().len();
    reply.headers_mut().insert("content-length", length.into());
    Ok(reply.map(|body| send(body, fault)))
}

async fn receive(mut incoming: Incoming, fault: Option<Fault>) -> Result<Bytes, HangUp> {
    let mut body = Vec::new();
    while let Some(frame) = incoming.frame().await {
        let piece = frame?.into_data().unwrap_or_default();
        pause(piece.len(), fault).await;
        body.extend_from_slice(&piece);
    }
    if let (Some(Fault::CorruptUpload), Some(byte)) = (fault, body.first_mut()) {
        *byte ^= 1;
    }
    Ok(body.into())
}

fn send(mut body: Bytes, fault: Option<Fault>) -> UnsyncBoxBody<Bytes, HangUp> {
    if matches!(fault, Some(Fault::CutBody | Fault::StallBody)) {
        body.truncate(body.len() / 2);
    }
    let pieces = stream::try_unfold(body, move |mut rest| async move {
        let piece = rest.split_to(rest.len().min(PIECE_BYTES));
        pause(piece.len(), fault).await;
        match fault {
            _ if !piece.is_empty() => Ok(Some((Frame::data(piece), rest))),
            Some(Fault::StallBody) => pending().await,
            Some(Fault::CutBody) => {
                // The pause lets the first half go out.
                sleep(Duration::from_millis(10)).await;
                Err("cutting the body".into())
            }
            _ => Ok(None),
        }
    });
    StreamBody::new(pieces).boxed_unsync()
}

async fn pause(bytes: usize, fault: Option<Fault>) {
    if let Some(Fault::Slow(each)) = fault {
        sleep(each.mul_f64(bytes as f64 / PIECE_BYTES as f64)).await;
    }
}

async fn answer(state: &State, head: &Parts, body: Bytes, fault: Option<Fault>) -> Reply {
    let header = |name| head.headers.get(name).and_then(|value| value.to_str().ok());
    let path = percent_decode_str(head.uri.path().trim_start_matches('/')).decode_utf8()?;
    let (bucket, key) = path.split_once('/').unwrap_or((&path, ""));
    let authorization = header("authorization").unwrap_or_default();
    if let Some(Fault::Status(status, code)) = fault {
        return refuse(status, code);
    } else if !authorization.contains(&format!("Credential={ACCESS_KEY}/")) {
        return refuse(403, "InvalidAccessKeyId");
    } else if !authorization.contains(&format!("/{REGION}/s3/")) {
        return refuse(400, "AuthorizationHeaderMalformed");
    } else if bucket != BUCKET {
        return refuse(404, "NoSuchBucket");
    } else if head.method != Method::GET
        && header("content-md5") != Some(&BASE64_STANDARD.encode(Md5::digest(&body)))
    {
        return refuse(400, "BadDigest");
    }
    match (&head.method, key) {
        (&Method::GET, "") => list(state, head.uri.query().unwrap_or_default()).await,
        (&Method::GET, key) => {
            let range = header("range").filter(|_| fault != Some(Fault::IgnoreRange));
            get(state, key, range).await
        }
        (&Method::PUT, key) if header("if-none-match") == Some("*") => {
            match state.objects.put_new(key, body).await? {
                Put::Created => Ok(Response::default()),
                Put::AlreadyExists => refuse(412, "PreconditionFailed"),
            }
        }
        (&Method::POST, "") => delete(state, &body, fault).await,
        _ => refuse(501, "NotImplemented"),
    }
}

async fn get(state: &State, key: &str, range: Option<&str>) -> Reply {
    let Some(object) = state.objects.get(key, None).await? else {
        return refuse(404, "NoSuchKey");
    };
    let Some((first, last)) = range.and_then(|text| text.strip_prefix("bytes=")?.split_once('-'))
    else {
        return Ok(Response::new(object));
    };
    let (first, last, size): (usize, usize, _) = (first.parse()?, last.parse()?, object.len());
    if first >= size || last < first {
        return refuse(416, "InvalidRange");
    }
    let last = last.min(size - 1);
    Ok(Response::builder()
        .status(206)
        .header("content-range", format!("bytes {first}-{last}/{size}"))
        .body(object.slice(first..=last))?)
}

async fn list(state: &State, query: &str) -> Reply {
    let mut query: HashMap<_, _> = form_urlencoded::parse(query.as_bytes())
        .into_owned()
        .collect();
    let prefix = query.remove("prefix").unwrap_or_default();
    let page = (state
        .objects
        .list(&prefix, query.remove("continuation-token")))
    .await?;
    let mut xml = format!("<IsTruncated>{}</IsTruncated>", page.next.is_some());
    if let Some(next) = page.next {
        xml += &format!(
            "<NextContinuationToken>{}</NextContinuationToken>",
            escape(next)
        );
    }
    for object in page.objects.into_iter().rev() {
        let (key, size) = (escape(object.key), object.size);
        xml += &format!("<Contents><Key>{key}</Key><Size>{size}</Size></Contents>");
    }
    Ok(Response::new(
        format!("<ListBucketResult>{xml}</ListBucketResult>").into(),
    ))
}

async fn delete(state: &State, body: &[u8], fault: Option<Fault>) -> Reply {
    #[derive(serde::Deserialize)]
    struct Delete {
        #[serde(rename = "Object")]
        objects: Vec<Object>,
    }
    #[derive(serde::Deserialize)]
    struct Object {
        #[serde(rename = "Key")]
        key: String,
    }

    let request: Delete = quick_xml::de::from_reader(body)?;
    let mut xml = String::new();
    for (index, Object { key }) in request.objects.into_iter().enumerate() {
        match fault {
            Some(Fault::FailSomeKeys(code)) if index % 2 == 0 => {
                xml += &format!(
                    "<Error><Key>{}</Key><Code>{code}</Code></Error>",
                    escape(key)
                );
            }
            _ => state.objects.delete(&[key]).await?,
        }
    }
    Ok(Response::new(
        format!("<DeleteResult>{xml}</DeleteResult>").into(),
    ))
}

fn refuse(status: u16, code: &str) -> Reply {
    let xml = format!("<Error><Code>{code}</Code><Message>Refused\nhere.</Message></Error>");
    Ok(Response::builder()
        .status(status)
        .header("x-amz-bucket-region", REGION)
        .body(xml.into())?)
}
