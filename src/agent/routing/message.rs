//! A routed request: whom it is for, and what of it goes on.

use std::net::SocketAddr;

use hyper::{
    HeaderMap, Method, Request, Uri,
    body::Body,
    header::{self, HeaderName, HeaderValue},
    http::{request::Parts, uri::PathAndQuery},
};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use super::{
    table::Shard,
    upload::{Progress, Upload},
};
use crate::protocol::{Code, Problem, Protocol, Revision, ShardRef};

const SHARD: HeaderName = HeaderName::from_static("elastic-cluster-shard");
const SHARD_NAME: HeaderName = HeaderName::from_static("elastic-cluster-shard-name");
const KEY: HeaderName = HeaderName::from_static("elastic-cluster-key");
const FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
/// On a request from a peer. Its value is the cluster and the shard count that the peer means.
const HOP: HeaderName = HeaderName::from_static("elastic-cluster-hop");
/// On such a request, the caller's `Host`. A mesh routes by that header, and would send the hop back to the Service.
const HOST: HeaderName = HeaderName::from_static("elastic-cluster-host");
/// On such a request, if the peer cannot send its body again: the revision of the table that the peer went by.
const TABLE: HeaderName = HeaderName::from_static("elastic-cluster-table");
/// On an answer that comes from a router, and not from the process.
pub(super) const PROBLEM: HeaderName = HeaderName::from_static("elastic-cluster-problem");

/// They concern one connection only.
const HOP_BY_HOP: [&str; 10] = [
    "connection",
    "expect",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "trailer",
    "transfer-encoding",
    "upgrade",
];

pub(super) enum Addressee {
    One(Target),
    All,
    /// A shard that a peer believes to run here.
    Held {
        shard: ShardRef,
        hop: HeaderValue,
        table: Option<Revision>,
    },
}

pub(super) enum Target {
    Key(String),
    Shard(ShardRef),
}

/// What an agent tells the next.
pub(super) struct Hop {
    pub meaning: HeaderValue,
    pub table: Revision,
}

#[derive(Clone)]
pub(super) struct Head {
    method: Method,
    /// With the query, as the caller wrote them.
    path: PathAndQuery,
    pub headers: HeaderMap,
    /// As the process is spoken to.
    pub protocol: Protocol,
    pub is_grpc: bool,
}

pub(super) struct Message {
    pub head: Head,
    /// Absent once a body that streams has been sent.
    pub body: Option<Upload>,
    pub progress: Progress,
}

impl Head {
    pub fn read(
        Parts { method, uri, mut headers, .. }: Parts,
        caller: &HeaderValue,
        key_header: Option<&str>,
        protocol: Protocol,
    ) -> Result<(Addressee, Self), Problem> {
        let (hop, host, table) = (headers.remove(HOP), headers.remove(HOST), headers.remove(TABLE));
        let upgrade = headers.get(header::UPGRADE).filter(|it| *it != "h2c").cloned();
        let takes_trailers = headers.get(header::TE).is_some_and(|it| it == "trailers");
        drop_hop_by_hop(&mut headers);
        if takes_trailers && protocol == Protocol::H2c {
            headers.insert(header::TE, HeaderValue::from_static("trailers"));
        }
        let protocol = if upgrade.is_some() { Protocol::Http } else { protocol };
        if let Some(upgrade) = upgrade {
            headers.extend([(header::CONNECTION, HeaderValue::from_static("upgrade")), (header::UPGRADE, upgrade)]);
        }
        if let Some(host) = host.filter(|_| hop.is_some()).or_else(|| uri.authority()?.as_str().parse().ok()) {
            headers.insert(header::HOST, host);
        }
        if hop.is_none() {
            headers.remove(KEY);
            headers.remove(SHARD_NAME);
            headers.append(FORWARDED_FOR, caller.clone());
            join(&mut headers, FORWARDED_FOR, ", ");
            // HTTP/2 may split them, and HTTP/1.1 may not.
            join(&mut headers, header::COOKIE, "; ");
        }
        let table = table.and_then(|it| it.to_str().ok()?.parse().ok()).map(Revision);
        let (addressee, path) = match (key_header.and_then(|name| headers.get(name)), hop) {
            (Some(key), None) => {
                let key =
                    str::from_utf8(key.as_bytes()).map_err(|_| Code::Malformed.because("a key is UTF-8"))?.to_owned();
                headers.insert(KEY, value(percent_encode(key.as_bytes(), NON_ALPHANUMERIC).to_string())?);
                (Addressee::One(Target::Key(key)), uri.path())
            }
            (_, hop) => by_path(uri.path(), hop.map(|hop| (hop, table)), &mut headers, key_header)?,
        };
        let path = match uri.query() {
            None if path.len() <= 1 => Ok(PathAndQuery::from_static("/")),
            None => path.try_into(),
            Some(query) => format!("{}?{query}", if path.is_empty() { "/" } else { path }).try_into(),
        };
        let is_grpc = is_of_type(&headers, "application/grpc");
        Ok((addressee, Self { method, path: path.map_err(malformed)?, headers, protocol, is_grpc }))
    }
}

impl Message {
    pub fn new(head: Head, body: Upload) -> Self {
        Self { head, progress: body.progress(), body: Some(body) }
    }

    /// The request for a shard's process, or with `hop`, for its agent.
    pub fn to(&mut self, address: SocketAddr, shard: &Shard, hop: Option<Hop>) -> Result<Request<Upload>, Problem> {
        let Head { method, mut path, mut headers, protocol, .. } = self.head.clone();
        let body = self.body.as_ref().and_then(Upload::copy).or_else(|| self.body.take()).expect("it is sent once");
        headers.insert(SHARD, shard.number.0.into());
        if let Some(name) = &shard.name {
            headers.insert(SHARD_NAME, value(name.to_string())?);
        }
        if let Some(Hop { meaning, table }) = hop {
            path = format!("/shards/{}{path}", shard.label()).try_into().map_err(malformed)?;
            headers.insert(HOP, meaning);
            headers.remove(header::HOST).and_then(|host| headers.insert(HOST, host));
            headers.extend(self.body.is_none().then(|| (TABLE, table.0.into())));
        }
        if !headers.contains_key(header::HOST) {
            headers.insert(header::HOST, value(address.to_string())?);
        }
        let uri = if protocol == Protocol::H2c {
            let host = headers.remove(header::HOST).expect("it was just put there");
            Uri::builder().scheme("http").authority(host.as_bytes()).path_and_query(path).build().map_err(malformed)?
        } else {
            // Or the body of a GET would be left out.
            let chunked = (header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
            headers.extend(body.size_hint().exact().is_none().then_some(chunked));
            path.into()
        };
        let mut request = Request::new(body);
        (*request.method_mut(), *request.uri_mut(), *request.headers_mut()) = (method, uri, headers);
        Ok(request)
    }
}

/// Also returns the rest of the path.
fn by_path<'a>(
    path: &'a str,
    hop: Option<(HeaderValue, Option<Revision>)>,
    headers: &mut HeaderMap,
    key_header: Option<&str>,
) -> Result<(Addressee, &'a str), Problem> {
    let (kind, rest) = first_segment(path);
    let (name, after_name) = first_segment(rest);
    Ok(match (kind, hop) {
        ("shards", Some((hop, table))) => (Addressee::Held { shard: name.into(), hop, table }, after_name),
        ("shards", None) => (Addressee::One(Target::Shard(name.into())), after_name),
        ("keys", None) if !name.is_empty() => {
            let malformed = || Code::Malformed.because("a key is UTF-8, percent-encoded");
            headers.insert(KEY, name.parse().map_err(|_| malformed())?);
            let key = percent_decode_str(name).decode_utf8().map_err(|_| malformed())?;
            (Addressee::One(Target::Key(key.into())), after_name)
        }
        ("all", None) => (Addressee::All, rest),
        _ => {
            let header = key_header.map(|name| format!("without the header {name}, ")).unwrap_or_default();
            let paths = "a routed path begins with /keys/KEY, /shards/SHARD or /all";
            return Err(Code::NotFound.because(format!("{header}{paths}")));
        }
    })
}

pub(super) fn drop_hop_by_hop(headers: &mut HeaderMap) {
    let lists = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let named = lists.flat_map(|list| list.split(','));
    let is_dropped = |name: &&HeaderName| HOP_BY_HOP.contains(&name.as_str());
    let named = named.filter(|it| *it != "keep-alive").filter_map(|name| name.trim().parse().ok());
    for name in Vec::from_iter(headers.keys().filter(is_dropped).cloned().chain(named)) {
        headers.remove(name);
    }
}

/// Whether the content has this type, with any suffix or parameters.
pub(super) fn is_of_type(headers: &HeaderMap, kind: &str) -> bool {
    let rest = headers.get(header::CONTENT_TYPE).and_then(|it| it.as_bytes().strip_prefix(kind.as_bytes()));
    rest.is_some_and(|rest| matches!(rest, [] | [b'+' | b';' | b' ', ..]))
}

/// Makes one header of several.
fn join(headers: &mut HeaderMap, name: HeaderName, between: &str) {
    if headers.get_all(&name).iter().nth(1).is_some() {
        let joined = Vec::from_iter(headers.get_all(&name).iter().map(HeaderValue::as_bytes)).join(between.as_bytes());
        headers.insert(name, HeaderValue::from_bytes(&joined).expect("its parts were values"));
    }
}

fn value(text: String) -> Result<HeaderValue, Problem> {
    text.try_into().map_err(malformed)
}

fn malformed(error: impl ToString) -> Problem {
    Code::Malformed.because(error.to_string())
}

/// `/a/b/c` is `a` and `/b/c`.
fn first_segment(path: &str) -> (&str, &str) {
    let path = path.strip_prefix('/').unwrap_or(path);
    path.split_at(path.find('/').unwrap_or(path.len()))
}
