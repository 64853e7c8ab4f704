//! The backend against real servers. The recorded cases cover the query language; these tests cover
//! what only a server has: connections, faults, locks and shared requests.

mod connecting;
mod own_server;
mod schema;
mod support;
mod writes;
