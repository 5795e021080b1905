//! What a company needs: secrets that rotate or belong to a user, OAuth in both directions, budgets and a proxy.

mod budgets;
mod files;
mod login;
mod oauth;
mod provider;
mod proxy;
mod requests;
mod set_up;
mod support;
mod tokens;
