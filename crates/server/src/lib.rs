//! A Muster server: Raft, storage, agent connections and the HTTP API.
