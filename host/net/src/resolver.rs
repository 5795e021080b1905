//! Resolves a name once, checks every address, and hands the connector only those.

use std::io;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::task::{Context, Poll};

use futures::future::BoxFuture;
use hyper_util::client::legacy::connect::dns::Name;
use tokio::sync::Semaphore;
use toolcell_policy::Reach;

type Lookup = dyn Fn(&str) -> io::Result<Vec<SocketAddr>> + Send + Sync;

/// Why a name gives nothing to connect to.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each has its message")]
pub enum ResolveError {
    #[error("the name has an address that is not allowed")]
    Prohibited,
    #[error("the name has no address")]
    NotFound,
}

/// Looks names up, and allows only the addresses of one [`Reach`].
#[derive(Clone)]
pub struct Resolver {
    pub(crate) reach: Reach,
    lookup: Arc<Lookup>,
    /// A lookup blocks a thread and cannot be cancelled, so this limits how many run at once.
    threads: Arc<Semaphore>,
}

impl Resolver {
    /// Asks the system, with one of `threads` for each lookup.
    pub fn system(reach: Reach, threads: Arc<Semaphore>) -> Self {
        Self { reach, lookup: Arc::new(|name| Ok((name, 0).to_socket_addrs()?.collect())), threads }
    }

    pub(crate) async fn resolve(self, name: Name) -> Result<Vec<SocketAddr>, ResolveError> {
        let thread = self.threads.acquire_owned().await;
        let found = tokio::task::spawn_blocking(move || {
            let _thread = thread;
            (self.lookup)(name.as_str())
        });
        let addresses = found.await.ok().and_then(Result::ok).filter(|addresses| !addresses.is_empty());
        let addresses = addresses.ok_or(ResolveError::NotFound)?;
        // One forbidden address fails the whole lookup, since no honest public name also has a private address.
        if !addresses.iter().all(|address| self.reach.allows(address.ip())) {
            return Err(ResolveError::Prohibited);
        }
        Ok(addresses)
    }
}

impl tower_service::Service<Name> for Resolver {
    type Response = std::vec::IntoIter<SocketAddr>;
    type Error = ResolveError;
    type Future = BoxFuture<'static, Result<Self::Response, ResolveError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), ResolveError>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, name: Name) -> Self::Future {
        let resolver = self.clone();
        Box::pin(async { resolver.resolve(name).await.map(Vec::into_iter) })
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use std::sync::Mutex;

    use super::*;

    /// A resolver whose lookups return `answers`, one after another.
    pub(crate) fn fake(reach: Reach, answers: &[&[&str]]) -> Resolver {
        let parse =
            |answer: &&[&str]| answer.iter().map(|ip| SocketAddr::new(ip.parse().unwrap(), 0)).collect();
        let answers = Mutex::new(answers.iter().map(parse).collect::<Vec<Vec<_>>>().into_iter());
        let lookup = Arc::new(move |_: &str| Ok(answers.lock().unwrap().next().expect("resolved too often")));
        Resolver { reach, lookup, threads: Arc::new(Semaphore::new(1)) }
    }

    async fn plan(resolver: &Resolver) -> Result<Vec<String>, ResolveError> {
        let addresses = resolver.clone().resolve("example.test".parse().unwrap()).await?;
        Ok(addresses.iter().map(|address| address.ip().to_string()).collect())
    }

    #[tokio::test]
    async fn an_answer_that_changes_is_checked_again() {
        let resolver = fake(Reach::Public, &[&["93.184.215.14", "2606:2800::1"], &["10.0.0.1"]]);
        assert_eq!(plan(&resolver).await.unwrap(), ["93.184.215.14", "2606:2800::1"]);
        assert!(matches!(plan(&resolver).await, Err(ResolveError::Prohibited)));
    }

    #[tokio::test]
    async fn an_answer_that_mixes_classes_is_refused_whole() {
        for private in ["127.0.0.1", "169.254.0.1", "::ffff:10.0.0.1", "fd00::1"] {
            let resolver = fake(Reach::Public, &[&["93.184.215.14", private]]);
            assert!(matches!(plan(&resolver).await, Err(ResolveError::Prohibited)), "{private}");
        }
    }

    #[tokio::test]
    async fn localhost_must_be_loopback_and_an_exception_allows_the_rest() {
        let private = |reach| fake(reach, &[&["10.0.0.1"]]);
        assert!(matches!(plan(&private(Reach::Loopback)).await, Err(ResolveError::Prohibited)));
        assert_eq!(plan(&private(Reach::Any)).await.unwrap(), ["10.0.0.1"]);
        assert!(matches!(plan(&fake(Reach::Any, &[&[]])).await, Err(ResolveError::NotFound)));
    }
}
