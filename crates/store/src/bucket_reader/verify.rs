//! Verifies a bucket with no help from its writer.

use bucketlog_types::{Error, ErrorKind, Result};

use super::BucketReader;
use crate::{
    Verification, finding, index,
    inspect::{check_cursors, check_through_merges, mention_spares},
    meta::{CursorsMeta, StoreMeta, claim, format},
    object_check::{CheckMemory, verify_each},
    survey::{self, Survey},
};

impl BucketReader {
    /// Reads all of one store, or of every store, and names each damaged, missing or unlisted object.
    ///
    /// An upload that the writer has yet to commit may show as unlisted.
    ///
    /// # Errors
    ///
    /// `NotFound` if there is no such store, and `Setup` if the bucket is not bucketlog's.
    pub async fn verify(&self, store: Option<&str>) -> Result<Verification> {
        // It takes nothing that an earlier call has listed or downloaded.
        let bucket = self.bucket.sharing(None);
        Self {
            bucket,
            ..self.clone()
        }
        .verify_anew(store)
        .await
    }

    async fn verify_anew(&self, store: Option<&str>) -> Result<Verification> {
        let (surveys, strays) = match store {
            Some(store) => {
                let store = store.parse()?;
                let survey = survey::of_one(&self.bucket, &store).await?;
                let survey = survey.filter(|survey| !survey.meta.deleted);
                let survey = survey.ok_or_else(|| self.not_found(&store))?;
                (vec![(store, Ok(survey))], Vec::new())
            }
            None => survey::of_each(&self.bucket, "").await?,
        };
        if claim::latest_epoch(&self.bucket).await?.is_none() {
            let message = format!(
                "{} has no _meta/writer/, so it is no bucket of bucketlog's; check its address",
                self.bucket.address()
            );
            return Err(Error::new(ErrorKind::Setup, message));
        }
        let mut verification = Verification::default();
        verification
            .findings
            .extend(strays.iter().map(finding::unlisted));
        let has_cursors = format::of_bucket(&self.bucket).await? >= CursorsMeta::SINCE_FORMAT;
        let memory = CheckMemory::of(&self.memory);
        let each = surveys.into_iter().map(|(name, survey)| {
            let memory = &memory;
            async move {
                let mut of_store = Verification::default();
                if let (Ok(survey), true) = (&survey, has_cursors) {
                    let finding = check_cursors(&self.bucket, &survey.meta, false).await?;
                    of_store.findings.extend(finding);
                }
                match async { self.verify_store(survey?, memory, &mut of_store).await }.await {
                    Err(cause) if store.is_none() => {
                        of_store.findings.push(finding::unverified(&name, cause)?);
                    }
                    outcome => outcome?,
                }
                Ok::<_, Error>(of_store)
            }
        });
        verification.add(verify_each(each).await?);
        Ok(verification)
    }

    async fn verify_store(
        &self,
        survey: Survey,
        memory: &CheckMemory,
        verification: &mut Verification,
    ) -> Result<()> {
        verification.stores += u64::from(!survey.meta.deleted);
        verification.objects += survey.objects.len() as u64;
        verification.records += survey.persisted - survey.meta.first_offset;
        let list_again = async || {
            let latest = survey::of_one(&self.bucket, &survey.meta.store).await?;
            Ok(latest.map(|latest| latest.objects).unwrap_or_default())
        };
        let covered =
            survey::tell_from_strays(&self.bucket, &survey.objects, survey.covered).await?;
        let mut faults =
            check_through_merges(&self.bucket, memory, survey.objects, list_again).await?;
        verification.covered += covered.copies.len() as u64;
        mention_spares(&mut faults, &covered.spares);
        if !faults.is_empty()
            && let Some(latest) = StoreMeta::latest(&self.bucket, &survey.meta.store).await?
        {
            faults.retain(|(key, _)| !latest.is_garbage(key));
        }
        verification
            .findings
            .extend(faults.into_iter().map(|(_, finding)| finding));
        verification.findings.extend(
            survey
                .set_aside
                .iter()
                .chain(&survey.garbage)
                .chain(&covered.strays)
                .map(finding::unlisted),
        );
        verification
            .findings
            .extend(survey.foreign.iter().map(finding::unlisted));
        if survey.meta.first_offset < survey.persisted {
            let latest = || StoreMeta::latest(&self.bucket, &survey.meta.store);
            verification
                .findings
                .extend(index::verify(&self.bucket, memory, &survey.meta, latest).await?);
        }
        Ok(())
    }
}
