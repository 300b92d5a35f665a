//! Lists a Git remote's refs over HTTP(S) and SSH.
