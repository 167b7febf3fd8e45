//! Stands before moto and adds what EC2 has and moto lacks: client tokens, instances that show up
//! late or take time to start, short pages, refusals, lost replies and scheduled events. It also
//! records every call.

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use url::form_urlencoded;

use crate::moto::Moto;
use crate::xml;

/// The calls that are paged, and the list in the reply of each.
const LISTS: [(&str, &str); 4] = [
    ("DescribeInstances", "reservationSet"),
    ("DescribeImages", "imagesSet"),
    ("DescribeSubnets", "subnetSet"),
    ("DescribeSecurityGroups", "securityGroupInfo"),
];

pub(crate) type Params = BTreeMap<String, String>;
type Reply = (StatusCode, String);

#[derive(Clone)]
pub(crate) struct Call {
    pub(crate) params: Params,
    pub(crate) signature: String,
}

impl Call {
    pub(crate) fn action(&self) -> &str {
        &self.params["Action"]
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Fault {
    /// The call goes through. It makes room for a fault in a later call of the same action.
    None,
    /// The call is refused with this status and code, and does nothing.
    Refuse(u16, &'static str),
    /// The call takes effect, and the connection breaks.
    LoseReply,
}

pub(crate) const THROTTLED: Fault = Fault::Refuse(503, "RequestLimitExceeded");
pub(crate) const NO_CAPACITY: Fault = Fault::Refuse(500, "InsufficientInstanceCapacity");

#[derive(Default)]
pub(crate) struct Rules {
    pub(crate) calls: Vec<Call>,
    /// Each is used up by the next call of its action.
    pub(crate) faults: Vec<(&'static str, Fault)>,
    /// The instance types of which there is none to spare.
    pub(crate) sold_out: &'static [&'static str],
    /// The scheduled events, which moto lacks: an instance's ID, a code and a description.
    pub(crate) events: Vec<(String, &'static str, &'static str)>,
    pub(crate) page_size: Option<usize>,
    /// How many lists of instances a new one is missing from.
    pub(crate) lateness: u32,
    /// How long a new instance is `pending`.
    pub(crate) start_time: Duration,
    /// Whether launches are throttled as by EC2: five at once, then two a second.
    pub(crate) limits_launches: bool,
    /// When the allowance of launches will be whole again.
    refilled: Option<Instant>,
    /// Instances that do not show yet, and from how many more lists they are missing.
    pub(crate) hidden: HashMap<String, u32>,
    pub(crate) launched: HashMap<String, Instant>,
    /// As in EC2, a token holds within one subnet's zone. A launch that found no capacity has no
    /// reply to repeat, and binds its token all the same: https://github.com/ubicloud/ubicloud/pull/5898
    tokens: HashMap<[Option<String>; 2], (Params, Option<Reply>)>,
}

pub(crate) struct Proxy {
    pub(crate) moto: Moto,
    rules: Mutex<Rules>,
    /// moto is not made for calls side by side.
    turn: tokio::sync::Mutex<()>,
}

impl Proxy {
    pub(crate) fn new(moto: Moto) -> Arc<Self> {
        Arc::new(Self {
            moto,
            rules: Mutex::default(),
            turn: Default::default(),
        })
    }

    pub(crate) fn router(self: &Arc<Self>) -> Router {
        // A call runs to its end even if the caller dies.
        let handle = async |State(proxy): State<Arc<Self>>, headers: HeaderMap, body: Bytes| {
            tokio::spawn(async move { proxy.handle(headers, body).await })
                .await
                .unwrap()
        };
        Router::new().fallback(handle).with_state(self.clone())
    }

    pub(crate) fn rules(&self) -> MutexGuard<'_, Rules> {
        self.rules.lock().unwrap()
    }

    /// The calls since the last time that this was asked.
    pub(crate) fn take_calls(&self) -> Vec<Call> {
        std::mem::take(&mut self.rules().calls)
    }

    async fn handle(&self, headers: HeaderMap, body: Bytes) -> Response {
        let _turn = self.turn.lock().await;
        let signature = headers
            .get("authorization")
            .map_or("", |it| it.to_str().unwrap());
        let call = Call {
            params: form_urlencoded::parse(&body).into_owned().collect(),
            signature: signature.into(),
        };
        let fault = self.rules().receive(&call);
        let reply = match fault {
            Fault::Refuse(status, code) => refusal(&call, status, code),
            _ => self.answer(&call).await,
        };
        match fault {
            Fault::LoseReply => {
                let broken =
                    futures::stream::once(async { Err::<Bytes, _>(io::Error::other("lost")) });
                Body::from_stream(broken).into_response()
            }
            _ => reply.into_response(),
        }
    }

    async fn answer(&self, call: &Call) -> Reply {
        if let Some(reply) = self.rules().answer_alone(call) {
            return reply;
        }
        let list = LISTS.iter().find(|(action, _)| *action == call.action());
        let mut params = call.params.clone();
        if list.is_some() {
            params.remove("NextToken");
            params
                .entry("MaxResults".into())
                .and_modify(|it| *it = u16::MAX.to_string());
        }
        let mut request = self
            .moto
            .http
            .post(&self.moto.url)
            .header("content-type", "application/x-www-form-urlencoded");
        if !call.signature.is_empty() {
            request = request.header("authorization", &call.signature);
        }
        let body = form_urlencoded::Serializer::new(String::new())
            .extend_pairs(params)
            .finish();
        let reply = request.body(body).send().await.unwrap();
        let reply = (reply.status(), reply.text().await.unwrap());
        match list {
            _ if !reply.0.is_success() => reply,
            Some((_, list)) => (reply.0, self.rules().page(call, list, &reply.1)),
            None if call.action() == "RunInstances" => self.rules().launch(call, reply),
            None => reply,
        }
    }
}

impl Rules {
    fn receive(&mut self, call: &Call) -> Fault {
        self.calls.push(call.clone());
        if self.limits_launches && call.action() == "RunInstances" {
            let (now, cost) = (Instant::now(), Duration::from_millis(500));
            let refilled = self.refilled.unwrap_or(now).max(now) + cost;
            if refilled > now + 5 * cost {
                return THROTTLED;
            }
            self.refilled = Some(refilled);
        }
        let due = self
            .faults
            .iter()
            .position(|(action, _)| *action == call.action());
        due.map_or(Fault::None, |at| self.faults.remove(at).1)
    }

    fn answer_alone(&mut self, call: &Call) -> Option<Reply> {
        let mut named = ["InstanceId.1", "ResourceId.1"]
            .into_iter()
            .filter_map(|it| call.params.get(it));
        if named.any(|id| self.hidden.contains_key(id)) {
            return Some(refusal(call, 400, "InvalidInstanceID.NotFound"));
        }
        let get = |name: &str| call.params.get(name).map(String::as_str);
        let is_throughput_fixed = get("BlockDeviceMapping.1.Ebs.Throughput").is_some()
            && get("BlockDeviceMapping.1.Ebs.VolumeType").is_some_and(|it| it != "gp3");
        if is_throughput_fixed || get("ClientToken").is_some_and(|it| it.len() > 64) {
            return Some(refusal(call, 400, "InvalidParameterValue"));
        }
        if call.action() == "DescribeInstanceStatus" {
            return Some(self.statuses(call));
        }
        match self.tokens.get(&token_of(call)) {
            Some((params, _)) if *params != call.params => {
                Some(refusal(call, 400, "IdempotentParameterMismatch"))
            }
            Some((_, Some(reply))) => Some(reply.clone()),
            _ if get("InstanceType").is_some_and(|it| self.sold_out.contains(&it)) => {
                self.tokens
                    .insert(token_of(call), (call.params.clone(), None));
                Some(refusal(call, 500, "InsufficientInstanceCapacity"))
            }
            _ => None,
        }
    }

    /// A filter selects instances, each with all its events.
    fn statuses(&mut self, call: &Call) -> Reply {
        if call
            .params
            .get("Filter.1.Name")
            .is_none_or(|it| it != "event.code")
        {
            return refusal(call, 400, "InvalidParameterValue");
        }
        let mut instances = BTreeMap::<_, (bool, String)>::new();
        for (id, code, description) in &self.events {
            let (is_selected, events) = instances.entry(id).or_default();
            let mut params = call.params.iter();
            *is_selected |= params.any(|it| it.0.starts_with("Filter.1.Value.") && it.1 == code);
            events.push_str(&format!(
                "<item><code>{code}</code><description>{description}</description><notBefore>2030-01-15T04:00:00.000Z</notBefore></item>"
            ));
        }
        let selected = instances
            .iter()
            .filter(|it| it.1.0)
            .map(|(id, (_, events))| {
                format!("<item><instanceId>{id}</instanceId><eventsSet>{events}</eventsSet></item>")
            });
        let whole = format!(
            "<instanceStatusSet>{}</instanceStatusSet>",
            String::from_iter(selected)
        );
        (StatusCode::OK, self.page(call, "instanceStatusSet", &whole))
    }

    fn launch(&mut self, call: &Call, reply: Reply) -> Reply {
        let id = xml::first(&reply.1, "instanceId");
        self.launched.insert(id.into(), Instant::now());
        if self.lateness > 0 {
            self.hidden.insert(id.into(), self.lateness);
        }
        let reply = (reply.0, pending(&reply.1));
        if call.params.contains_key("ClientToken") {
            self.tokens
                .insert(token_of(call), (call.params.clone(), Some(reply.clone())));
        }
        reply
    }

    /// A page can be short, or empty, and still not be the last.
    fn page(&mut self, call: &Call, list: &str, whole: &str) -> String {
        let number = |name| call.params.get(name).map(|it| it.parse::<usize>().unwrap());
        let start = number("NextToken").unwrap_or(0);
        let end = start + self.page_size.or(number("MaxResults")).unwrap_or(1000);
        let items = xml::all(xml::first(whole, list), "item");
        let shown = items.iter().take(end).skip(start).filter_map(|item| {
            let id = xml::first(item, "instanceId");
            let starting = self
                .launched
                .get(id)
                .is_some_and(|it| it.elapsed() < self.start_time);
            let item = if starting {
                pending(item)
            } else {
                (*item).into()
            };
            (!self.hidden.contains_key(id)).then(|| format!("<item>{item}</item>"))
        });
        let (shown, action) = (shown.collect::<String>(), call.action());
        let next = if end < items.len() {
            format!("<nextToken>{end}</nextToken>")
        } else {
            String::new()
        };
        if next.is_empty() && action == "DescribeInstances" {
            self.hidden.values_mut().for_each(|lists| *lists -= 1);
            self.hidden.retain(|_, lists| *lists > 0);
        }
        format!("<{action}Response><{list}>{shown}</{list}>{next}</{action}Response>")
    }
}

fn token_of(call: &Call) -> [Option<String>; 2] {
    ["ClientToken", "NetworkInterface.1.SubnetId"].map(|it| call.params.get(it).cloned())
}

fn pending(instance: &str) -> String {
    instance.replace("<name>running</name>", "<name>pending</name>")
}

fn refusal(call: &Call, status: u16, code: &str) -> Reply {
    let error = format!("<Error><Code>{code}</Code><Message>The proxy says so.</Message></Error>");
    let id = jiff::Timestamp::now().as_nanosecond();
    let body = match call.signature.contains("/ec2/") {
        true => format!("<Response><Errors>{error}</Errors><RequestID>{id}</RequestID></Response>"),
        false => format!("<ErrorResponse>{error}<RequestId>{id}</RequestId></ErrorResponse>"),
    };
    (StatusCode::from_u16(status).unwrap(), body)
}
