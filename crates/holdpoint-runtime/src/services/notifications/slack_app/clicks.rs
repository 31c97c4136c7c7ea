//! Turns a click, however it came, into a decision in the name of whoever clicked. The core judges that.

use std::sync::{Arc, Weak};
use std::time::Duration;

use holdpoint_core::{CallState, Channel, Decision, HoldId, Thread};
use parking_lot::Mutex;
use reqwest::Client;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use url::{Url, form_urlencoded};

use super::api::Api;
use super::buttons::{self, APPROVE, DENY, REASON};
use super::content::find_hold;
use super::members::confirmed_email;
use super::signature::{SlackSignature, unsigned};
use super::stale_messages::mend_clicked;
use crate::base::caller::Purpose;
use crate::base::error::Fault;
use crate::base::outbound::client_for;
use crate::config::SlackApp;
use crate::engine::{Engine, Scope, Stage};
use crate::services::notifications::slack_blocks::sentence;
use crate::store::slack;
use crate::views::{Hold, HoldStatus};

/// Slack shows an error unless it has our answer within 3 seconds.
const ANSWER_WITHIN: Duration = Duration::from_millis(2500);
const API_TIMEOUT: Duration = Duration::from_secs(10);

const UNCONFIRMED: &str = "Your denial is not confirmed yet. Submit it again.";

/// Takes the clicks on the Slack app's buttons.
#[derive(Debug)]
pub struct SlackClicks {
    engine: Weak<Engine>,
    /// With the address that it was made for, which a reload may change.
    client: Mutex<Option<(Url, Client)>>,
}

struct Click {
    user: String,
    channel: String,
    /// The id of the message that has the button. A form's submission has none.
    ts: Option<String>,
    /// The button's.
    value: String,
    hold: HoldId,
    action: Action,
}

enum Action {
    Approve,
    OpenDenialForm { trigger: String },
    Deny { reason: Option<String> },
}

/// Says why a click changed nothing, to whoever clicked.
struct Refused(String);

impl SlackClicks {
    pub(crate) fn new(engine: &Arc<Engine>) -> Self {
        Self { engine: Arc::downgrade(engine), client: Mutex::default() }
    }

    /// Refuses what can be refused before a request's body is read.
    pub fn read_signature(&self, timestamp: &str, signature: &str) -> Result<SlackSignature, Fault> {
        let config = self.engine.upgrade().ok_or(Fault::Closed)?.config();
        let secret = config.slack.as_ref().and_then(|app| app.signing_secret.clone());
        SlackSignature::read(secret.ok_or_else(unsigned)?, timestamp, signature)
    }

    /// Takes a request to the app's Request URL, and gives the JSON to answer with, if any.
    pub async fn take_request(
        &self,
        signature: &SlackSignature,
        body: &[u8],
    ) -> Result<Option<Value>, Fault> {
        signature.verify(body)?;
        let field = form_urlencoded::parse(body).find(|(name, _)| name == "payload");
        let payload = field.and_then(|(_, json)| serde_json::from_str(&json).ok());
        self.take(payload.ok_or_else(|| Fault::Invalid("the form has no `payload` of JSON".into()))?).await
    }

    /// Takes what Slack is known to have sent. The work goes on after the answer, which Slack wants soon.
    pub(super) async fn take(&self, payload: Value) -> Result<Option<Value>, Fault> {
        let engine = self.engine.upgrade().ok_or(Fault::Closed)?;
        let app = engine.config().slack.clone().ok_or_else(unsigned)?;
        if payload["team"]["id"] != app.team {
            return Err(Fault::Forbidden("the click was not made in the workspace of `slack.team`".into()));
        }
        let click = Click::read(&payload);
        let click =
            click.ok_or_else(|| Fault::Invalid("this is no click on a button of Holdpoint's".into()))?;
        let (form, refusal) = oneshot::channel();
        let form = matches!(click.action, Action::Deny { .. }).then_some(form);
        let (client, under_way) =
            (self.client(&app.api_url)?, engine.stop.begin_notification().ok_or(Fault::Closed)?);
        tokio::spawn(async move {
            click.work(&engine, client, app, form).await;
            drop(under_way);
        });
        let refusal =
            tokio::time::timeout(ANSWER_WITHIN, refusal).await.map_or(Some(UNCONFIRMED.into()), Result::ok);
        // The form then stays open, with what they typed.
        Ok(refusal.map(|words| json!({ "response_action": "errors", "errors": { REASON: words } })))
    }

    pub(super) fn client(&self, url: &Url) -> Result<Client, Fault> {
        let mut cached = self.client.lock();
        if let Some((_, client)) = cached.as_ref().filter(|(made_for, _)| made_for == url) {
            return Ok(client.clone());
        }
        let client = client_for(url).build().map_err(|error| Fault::Http(error.to_string()))?;
        *cached = Some((url.clone(), client.clone()));
        Ok(client)
    }
}

impl Click {
    fn read(payload: &Value) -> Option<Self> {
        let text = |value: &Value| value.as_str().map(String::from);
        let (button, container, view) = (&payload["actions"][0], &payload["container"], &payload["view"]);
        let (channel, value, action) = match payload["type"].as_str()? {
            "block_actions" => {
                let action = match button["action_id"].as_str()? {
                    APPROVE => Action::Approve,
                    DENY => Action::OpenDenialForm { trigger: text(&payload["trigger_id"])? },
                    _ => return None,
                };
                (text(&container["channel_id"])?, text(&button["value"])?, action)
            }
            "view_submission" if view["callback_id"] == DENY => {
                let (channel, value) = serde_json::from_str(view["private_metadata"].as_str()?).ok()?;
                let reason = text(&view["state"]["values"][REASON][REASON]["value"]);
                (channel, value, Action::Deny { reason: reason.filter(|text| !text.trim().is_empty()) })
            }
            _ => return None,
        };
        Some(Self {
            user: text(&payload["user"]["id"])?,
            channel,
            ts: text(&container["message_ts"]),
            hold: buttons::hold_in(&value)?,
            value,
            action,
        })
    }

    /// A refusal goes to the `form` while that waits. Otherwise they get a message that only they see.
    async fn work(
        self,
        engine: &Arc<Engine>,
        client: Client,
        app: Arc<SlackApp>,
        form: Option<oneshot::Sender<String>>,
    ) {
        let api = Api { client: &client, url: &app.api_url, token: &app.bot_token, timeout: API_TIMEOUT };
        let (user, hold) = (&self.user, self.hold);
        let outcome = self.act(engine, &api, &app).await;
        let words = match outcome {
            Ok(words) => {
                drop(form);
                words
            }
            Err(Refused(why)) => {
                tracing::info!(?user, %hold, ?why, "a click in Slack was refused");
                let words = format!("Your answer was not taken. {why}");
                match form {
                    Some(form) => form.send(words).err(),
                    None => Some(words),
                }
            }
        };
        if let Some(words) = words {
            let (text, blocks) = ("About your answer", [sentence(&words)]);
            let note = json!({ "channel": self.channel, "user": user, "text": text, "blocks": blocks });
            if let Err(failure) = api.call("chat.postEphemeral", &note).await {
                tracing::warn!(?user, %hold, "a Slack user was not told what came of a click: {}", failure.problem);
            }
        }
        if let Some(ts) = &self.ts
            && let Err(failure) = mend_clicked(engine, &api, (&self.channel, ts), (hold, &self.value)).await
        {
            tracing::warn!(%hold, "a message that was clicked may be out of date: {}", failure.problem);
        }
    }

    /// Gives what to tell them, if anything.
    async fn act(
        &self,
        engine: &Arc<Engine>,
        api: &Api<'_>,
        app: &SlackApp,
    ) -> Result<Option<String>, Refused> {
        // A trigger lasts 3 seconds, so Slack is asked who this is only when the form is submitted.
        // The form shows no more than the message did.
        if let Action::OpenDenialForm { trigger } = &self.action
            && let Some((hold, _)) = find_hold(engine, self.hold).await?
            && hold.status() == HoldStatus::Open
            && buttons::is_for(&self.value, &hold)
        {
            let form = json!({ "trigger_id": trigger, "view": buttons::denial_form(&hold, &self.channel) });
            let opened = api.call("views.open", &form).await.map(|_| None);
            return opened.map_err(|failure| Refused(format!("The form did not open: {}.", failure.problem)));
        }
        let email = tokio::select! {
            email = confirmed_email(api, &app.team, &self.user) => email.map_err(Refused)?,
            () = engine.stop.reaching(Stage::Closing) => return Err(Fault::Closed.into()),
        };
        let (scope, mut thread) = self.find_thread(engine, app, &email).await?;
        let mut hold = scope.view_hold(&thread, self.hold).await?;
        if !buttons::is_for(&self.value, &hold) {
            return Err(Refused("The message shows another call than the hold has. Open the hold.".into()));
        }
        if hold.status() == HoldStatus::Open {
            thread = scope.decide(self.hold, self.decision(engine, &hold).await?, None).await?;
            hold = scope.view_hold(&thread, self.hold).await?;
        }
        let caveat = caveat(engine, &thread, self.hold).or(hold.notice());
        Ok(Some(state(&hold, &scope) + &caveat.map(|words| format!(" {words}")).unwrap_or_default()))
    }

    async fn decision(&self, engine: &Engine, hold: &Hold) -> Result<Decision, Refused> {
        match &self.action {
            Action::Approve => {}
            Action::Deny { reason } => return Ok(Decision::Deny { reason: reason.clone() }),
            Action::OpenDenialForm { .. } => return Err(Refused("Click Deny again.".into())),
        }
        // Whoever can post as the app, as with an incoming webhook, could put our button under other words.
        let posted = slack::messages(&*engine.store, self.hold).await.map_err(Fault::from)?;
        if !posted.iter().any(|row| row.channel == self.channel && Some(&row.ts) == self.ts.as_ref()) {
            return Err(Refused("This is not the message that Holdpoint keeps for the hold.".into()));
        }
        if let Some(obstacle) = buttons::obstacle_to_approval(hold) {
            return Err(Refused(obstacle.into()));
        }
        if buttons::value(hold) != self.value {
            let notice = hold.notice().unwrap_or("Its notice no longer applies.");
            return Err(Refused(format!(
                "The message was out of date. {notice} Read it again before you approve."
            )));
        }
        // Without arguments, so that an edit which comes first makes it fail, and is not voided by it.
        Ok(Decision::APPROVE)
    }

    async fn find_thread(
        &self,
        engine: &Arc<Engine>,
        app: &SlackApp,
        email: &str,
    ) -> Result<(Scope, Thread), Refused> {
        let callers = app.callers(email, &engine.config().auth);
        if callers.is_empty() {
            return Err(Refused(format!(
                "Holdpoint knows no reviewer {email}. Ask its operator to add you."
            )));
        }
        for caller in callers {
            let scope = Scope::new(engine, &caller, Channel::Slack, Purpose::Review)?;
            let thread = match scope.read_around(self.hold).await {
                Err(Fault::UnknownThread(_)) => continue,
                read => read?,
            };
            return Ok((scope, thread));
        }
        Err(Refused(format!("The hold was deleted, or {email} may not see it.")))
    }
}

/// Where the hold stands for this person. A click that repeats an earlier one gets the same words.
fn state(hold: &Hold, scope: &Scope) -> String {
    let own = hold.votes().find(|(by, _)| *by == scope.author().principal);
    match (own, hold.decision().zip(hold.decided_by())) {
        (Some(_), Some((decision, _))) => {
            format!("The hold is decided, and your answer was: {}.", decision.action())
        }
        (None, Some((decision, by))) => format!("{by} had already decided the hold: {}.", decision.action()),
        _ if hold.status() == HoldStatus::Open => {
            format!("Your vote counts. The hold needs {} more.", hold.votes_needed())
        }
        _ => format!("The hold can no longer be decided. It is {}.", hold.status()),
    }
}

/// Why nothing follows from a decision for now.
fn caveat(engine: &Engine, thread: &Thread, id: HoldId) -> Option<&'static str> {
    if thread.check_is_not_in_doubt(&engine.continuity()).is_err() {
        return Some("The store is in doubt, so nothing follows until an operator has checked it.");
    }
    let (_, call) = thread.hold(id)?;
    (call.state == CallState::Frozen).then_some("The call is frozen, and waits until the freeze is lifted.")
}

impl From<Fault> for Refused {
    fn from(fault: Fault) -> Self {
        Self(format!("Holdpoint says: {fault}."))
    }
}
