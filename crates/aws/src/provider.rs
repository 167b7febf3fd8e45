//! The provider's calls, each made through the session of its account.

use std::sync::Arc;

use aws_sdk_ec2::types::Tag;
use millwright_api::machine::Machine;
use millwright_provider::{
    Access, CLUSTER_TAG, Capacity, Error, Instance, Launch, MACHINE_TAG, Provider, ProviderSpec,
    Query, Retirement,
};

use crate::cache::{Cache, LONG_TTL};
use crate::convert::convert;
use crate::failure::{During, unless};
use crate::session::{Session, Settings};
use crate::spec::{self, LoadBalancer, Spec};
use crate::{instances, launch, retirements, tags};

const NO_SUCH_INSTANCE: [&str; 2] = ["InvalidInstanceID.NotFound", "InvalidInstanceID.Malformed"];

/// Launches Machines on EC2.
pub struct Ec2 {
    sessions: Cache<Settings, Arc<Session>>,
}

impl Default for Ec2 {
    fn default() -> Self {
        Self {
            sessions: Cache::new(LONG_TTL),
        }
    }
}

impl Ec2 {
    async fn session(&self, access: &Access) -> Result<Arc<Session>, Error> {
        let open = async { Session::open(access.into()).await.map(Arc::new) };
        self.sessions.get(access.into(), open).await
    }
}

impl Provider for Ec2 {
    const SPEC: &'static dyn ProviderSpec = &spec::Aws;

    async fn launch(&self, access: &Access, launch: &Launch) -> Result<Instance, Error> {
        let session = self.session(access).await?;
        let launched = launch::run(&session, access, launch).await?;
        // An error here would claim that nothing was launched. The next `find` adds the names.
        let domains = instances::domains_of(&session.lookups, &launched).await;
        convert(&launched, &domains.unwrap_or_default())
    }

    async fn find(&self, access: &Access, query: &Query) -> Result<Vec<Instance>, Error> {
        instances::find(&*self.session(access).await?, query).await
    }

    async fn terminate(&self, access: &Access, id: &str) -> Result<(), Error> {
        let request = self
            .session(access)
            .await?
            .ec2
            .terminate_instances()
            .instance_ids(id);
        let answer = request.send().await.during("TerminateInstances");
        unless(&NO_SUCH_INSTANCE, answer)?;
        Ok(())
    }

    async fn release(&self, access: &Access, id: &str) -> Result<(), Error> {
        let ours = [CLUSTER_TAG, MACHINE_TAG].map(|name| Tag::builder().key(name).build());
        let request = self.session(access).await?.ec2.delete_tags();
        let answer = request
            .resources(id)
            .set_tags(Some(ours.into()))
            .send()
            .await;
        unless(&NO_SUCH_INSTANCE, answer.during("DeleteTags"))?;
        Ok(())
    }

    async fn attach(
        &self,
        access: &Access,
        machine: &Machine,
        instance: &Instance,
    ) -> Result<(), Error> {
        let session = self.session(access).await?;
        // One balancer that is missing must not keep the instance out of the others.
        let mut outcome = Ok(());
        for balancer in balancers_of(machine)? {
            outcome = outcome.and(session.balancers.join(&balancer, instance).await);
        }
        let mut lacking = tags::wanted(machine, access.infrastructure.as_ref())?;
        lacking.retain(|name, value| instance.tags.get(name) != Some(value));
        if !lacking.is_empty() {
            let request = session
                .ec2
                .create_tags()
                .resources(&instance.id)
                .set_tags(tags::to_ec2(&lacking));
            request.send().await.during("CreateTags")?;
        }
        outcome
    }

    async fn detach(
        &self,
        access: &Access,
        machine: &Machine,
        instance: &Instance,
    ) -> Result<(), Error> {
        // A list that cannot be read must not hold up a deletion.
        for balancer in balancers_of(machine).unwrap_or_default() {
            let session = self.session(access).await?;
            session
                .balancers
                .leave(&session.ec2, &balancer, instance)
                .await?;
        }
        Ok(())
    }

    async fn capacity(
        &self,
        access: &Access,
        machine: &Machine,
    ) -> Result<Option<Capacity>, Error> {
        let spec = Spec::read(&machine.spec.provider_spec.value)?;
        self.session(access)
            .await?
            .lookups
            .size(&spec.instance_type)
            .await
    }

    async fn retirements(&self, access: &Access) -> Result<Vec<Retirement>, Error> {
        retirements::scheduled(&self.session(access).await?.ec2).await
    }
}

fn balancers_of(machine: &Machine) -> Result<Vec<LoadBalancer>, Error> {
    Ok(spec::field(
        &machine.spec.provider_spec.value,
        "loadBalancers",
    )?)
}
