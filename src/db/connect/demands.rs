//! The parameters `require_auth` and `channel_binding`.

use super::parameters::Parameters;
use super::wire::failure;
use crate::Result;

/// As `require_auth` names them.
const METHODS: [&str; 7] = ["none", "password", "md5", "scram-sha-256", "gss", "sspi", "oauth"];

/// What the client demands of the server's way to authenticate it.
#[derive(Clone)]
pub(super) struct Demands {
    binding: Binding,
    methods: Vec<&'static str>,
}

#[derive(Clone, Copy, PartialEq, strum::EnumIter, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
enum Binding {
    Disable,
    Prefer,
    Require,
}

impl Demands {
    pub fn new(parameters: &Parameters) -> Result<Self> {
        let binding = parameters.variant("channel_binding")?.unwrap_or(Binding::Prefer);
        let listed = parameters.list("require_auth");
        let banned: Option<Vec<_>> = listed.iter().map(|method| method.strip_prefix('!')).collect();
        let named = banned.as_ref().unwrap_or(&listed);
        if !named.iter().all(|method| METHODS.contains(method)) {
            let hint = format!("List some of {}, either all with \"!\" or none.", METHODS.join(", "));
            return Err(parameters.invalid("require_auth", &hint));
        }
        let methods = METHODS.into_iter().filter(|method| named.contains(method) != banned.is_some()).collect();
        Ok(Self { binding, methods })
    }

    pub fn allows_binding(&self) -> bool {
        self.binding != Binding::Disable
    }

    /// It comes before any answer, so that a server which falls short never sees the password.
    pub fn check(&self, method: &str, is_bound: bool) -> Result<()> {
        if !self.methods.contains(&method) {
            return Err(failure(format!("require_auth does not allow the server's method, \"{method}\""))
                .with_hint("Check require_auth, and the server's pg_hba.conf."));
        }
        if self.binding == Binding::Require && !is_bound {
            return Err(failure("channel_binding is required, but the server does not offer it")
                .with_hint("Channel binding needs TLS and the method scram-sha-256 in pg_hba.conf."));
        }
        Ok(())
    }
}
