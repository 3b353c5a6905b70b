//! Finding entries: by keyword with BM25, and by meaning if there is an embeddings service.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;

use super::embedder::Embedder;
use super::terms::{self, Term};
use super::{Entry, Kind, Memory, Notes, STORE_TIMEOUT, with_timeout};

/// BM25's `k1` (term frequency saturation) and `b` (length normalisation).
const BM25_K1: f32 = 1.2;
const BM25_B: f32 = 0.75;
/// The constant of reciprocal rank fusion. It keeps one first place from outweighing two good places.
const RRF_K: f32 = 10.0;
/// Below this cosine, texts are unrelated for any model.
const MIN_SIMILARITY: f32 = 0.1;
/// How many entries a search embeds before it answers. The rest is left to later searches and to the next start.
const MAX_EMBEDDED_PER_SEARCH: usize = 256;
const BATCH: usize = 32;

impl Memory {
    /// The best first.
    pub async fn search(&self, notes: &Notes, query: &str, limit: usize) -> Vec<Entry> {
        let entries = searchable(notes);
        let wanted = terms::keywords(query);
        let terms: Vec<_> = wanted.iter().copied().collect();
        // A match may lie in a sentence that was forgotten.
        let still_matches = |at: &usize| !terms::all(&notes.shown(entries[*at]).text).is_disjoint(&wanted);
        let by_keyword: Vec<_> = rank(&entries, &terms).into_iter().filter(still_matches).take(limit).collect();
        let by_meaning = self.by_meaning(notes, query, limit).await.unwrap_or_else(|error| {
            self.warn_of_embeddings(&error);
            Vec::new()
        });
        let mut scores = BTreeMap::<usize, f32>::new();
        for (position, at) in by_keyword.into_iter().enumerate().chain(by_meaning.into_iter().enumerate()) {
            *scores.entry(at).or_default() += 1.0 / (RRF_K + position as f32);
        }
        best_first(scores.into_iter().collect()).into_iter().take(limit).map(|at| notes.shown(entries[at])).collect()
    }

    /// Embeds all that has no vector yet, so that a search need not.
    pub(super) async fn index(&self, notes: &Notes) {
        if let Some(embedder) = &self.embedder
            && let Err(error) = self.embed_missing(embedder, notes, usize::MAX).await
        {
            self.warn_of_embeddings(&error);
        }
    }

    async fn by_meaning(&self, notes: &Notes, query: &str, limit: usize) -> Result<Vec<usize>> {
        let Some(embedder) = self.embedder.as_ref().filter(|_| notes.failure.is_none()) else { return Ok(Vec::new()) };
        let indices = self.embed_missing(embedder, notes, MAX_EMBEDDED_PER_SEARCH).await?;
        let question = embedder.embed(&[self.redact(query)]).await?.remove(0);
        let nearest = with_timeout(STORE_TIMEOUT, self.store.nearest(&question, limit)).await?;
        let related = nearest.into_iter().filter(|(_, similarity)| *similarity >= MIN_SIMILARITY);
        Ok(related.filter_map(|(key, _)| indices.get(&key).copied()).collect())
    }

    /// Maps each vector's key to its entry's index in [`searchable`].
    async fn embed_missing(&self, embedder: &Embedder, notes: &Notes, most: usize) -> Result<HashMap<String, usize>> {
        let texts: Vec<_> = searchable(notes).into_iter().map(|entry| notes.shown(entry).text).collect();
        let keys: Vec<_> = texts.iter().map(|text| embedder.key_of(text)).collect();
        let indices: HashMap<_, _> = keys.iter().cloned().zip(0..).collect();
        let stored: HashSet<_> = with_timeout(STORE_TIMEOUT, self.store.vector_keys()).await?.into_iter().collect();
        let stale: Vec<_> = stored.iter().filter(|key| !indices.contains_key(*key)).cloned().collect();
        if !stale.is_empty() {
            with_timeout(STORE_TIMEOUT, self.store.remove_vectors(&stale)).await?;
        }
        let is_missing = |at: &usize| !stored.contains(&keys[*at]) && indices[&keys[*at]] == *at;
        let missing: Vec<_> = (0..keys.len()).filter(is_missing).take(most).collect();
        for batch in missing.chunks(BATCH) {
            let texts: Vec<_> = batch.iter().map(|at| texts[*at].clone()).collect();
            let vectors = embedder.embed(&texts).await?;
            let vectors: Vec<_> = batch.iter().map(|at| keys[*at].clone()).zip(vectors).collect();
            with_timeout(STORE_TIMEOUT, self.store.put_vectors(&vectors)).await?;
        }
        Ok(indices)
    }

    fn warn_of_embeddings(&self, error: &anyhow::Error) {
        let cause = self.keys.redact(&format!("{error:#}")).into_owned();
        self.warn_once("embeddings", format!("Memory is searched by keyword alone: {cause}."));
    }
}

/// In the order in which equal matches are listed: facts, digests, conversations, and the newest first.
fn searchable(notes: &Notes) -> Vec<&Entry> {
    [Kind::Fact, Kind::Digest, Kind::Exchange].into_iter().flat_map(|kind| notes.of(kind).rev()).collect()
}

/// The indices of the entries that hold any of the sorted `terms`, the best first.
fn rank(entries: &[&Entry], terms: &[Term]) -> Vec<usize> {
    let mut matches = Vec::new();
    let mut holders = vec![0.0_f32; terms.len()];
    let mut total_length = 0.0;
    for (at, entry) in entries.iter().enumerate() {
        let mut counts = BTreeMap::<usize, f32>::new();
        let mut length = 0.0_f32;
        terms::for_each(&entry.text, |term| {
            length += 1.0;
            if let Ok(index) = terms.binary_search(&term) {
                *counts.entry(index).or_default() += 1.0;
            }
        });
        total_length += length;
        if !counts.is_empty() {
            counts.keys().for_each(|index| holders[*index] += 1.0);
            matches.push((at, counts, length));
        }
    }
    let all = entries.len() as f32;
    let scores = matches.into_iter().map(|(at, counts, length)| {
        let damping = BM25_K1 * (1.0 - BM25_B + BM25_B * length * all / total_length);
        let rarity = |index: usize| ((all - holders[index] + 0.5) / (holders[index] + 0.5)).ln_1p();
        (at, counts.into_iter().map(|(index, count)| rarity(index) * count / (count + damping)).sum())
    });
    best_first(scores.collect())
}

fn best_first(mut scores: Vec<(usize, f32)>) -> Vec<usize> {
    scores.sort_by(|(_, one), (_, other)| other.total_cmp(one));
    scores.into_iter().map(|(at, _)| at).collect()
}
