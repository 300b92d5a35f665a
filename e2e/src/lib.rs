//! A local cluster, and black-box tests of the operators on it.
