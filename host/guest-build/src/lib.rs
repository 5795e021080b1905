//! Builds this workspace's plugins to components from a build script.
