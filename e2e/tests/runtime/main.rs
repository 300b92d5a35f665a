//! The ways in which operators fail in production, tried on the real binaries through a proxy that
//! injects faults. What `operator-core` alone decides is tried on one operator, the rest on all.

mod api_server;
mod caches;
mod crashes;
mod exporter;
mod gitrepos;
mod hooks;
mod leadership;
mod limits;
mod marks;
mod outside_text;
mod quiet;
mod recorder;
mod rights;
mod secrecy;
mod shutdown;
mod subject;
mod throttling;
mod tls;
mod workflows;

/// Makes one test for each operator out of an `async fn name(Subject) -> Result<()>`.
macro_rules! for_each_operator {
    ($name:ident) => {
        e2e::with_operators!(crate::for_each_operator! { $name: });
    };
    ($name:ident: $($test:ident $operator:ident),+ $(,)?) => {
        mod $name {$(
            #[tokio::test]
            async fn $test() -> anyhow::Result<()> {
                let subject = crate::subject::Subject::new(e2e::Operator::$operator).await?;
                super::$name(&subject).await?;
                subject.finish().await
            }
        )+}
    };
}
use for_each_operator;
