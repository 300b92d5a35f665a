use std::net::Ipv4Addr;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::fixtures;

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

fn document(spec: &Value) -> Value {
    json!({
        "apiVersion": "ironic.metal3.io/v1alpha1",
        "kind": "Ironic",
        "metadata": {"name": "a"},
        "spec": spec,
    })
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn the_checks_hold_for_changed_specs(
        lines in r"([ -~]\n){1,2}([ -~]( |80|-1|65536|::1|192\.0\.2\.[0-9]{1,3}|ironic|é\t)\n){0,2}",
    ) {
        spec(lines.as_bytes());
    }

    #[test]
    fn dhcp_ranges_pass_exactly_if_each_is_in_its_network_and_none_shares_an_address(
        ranges in prop::collection::vec((27..30_u32, 0..12_u8, 0..12_u8), 1..3),
    ) {
        let address = |last| Ipv4Addr::new(192, 0, 2, last);
        let mut taken = BTreeSet::new();
        let expected = ranges.iter().all(|&(prefix, begin, end)| {
            begin <= end && (begin..=end).all(|last| last < 1 << (32 - prefix) && taken.insert(last))
        });
        let written = ranges.iter().map(|&(prefix, begin, end)| json!({
            "networkCIDR": format!("192.0.2.0/{prefix}"),
            "rangeBegin": address(begin),
            "rangeEnd": address(end),
        }));
        let dhcp = json!({"extraRanges": written.collect::<Vec<_>>()});
        let ironic = fixtures::ironic(&json!({"networking": {"interface": "eth0", "dhcp": dhcp}}));
        let verdict = validate(&ironic, &contents(&ironic), None, &settings());
        prop_assert_eq!(verdict.is_ok(), expected);
    }
}

proptest! {
    #![proptest_config(seeded(6))]

    #[test]
    fn a_manifest_renders_alike_as_yaml_and_as_json(
        mut spec in prop::sample::select(KNOWN_SPECS.clone()),
        value in "yes|~|0440|1e3|[-a:#'\" é\n]{0,6}",
    ) {
        spec["extraConfig"] = json!([{"name": "a", "value": value}]);
        let json = document(&spec);
        let yaml = serde_saphyr::to_string(&json).unwrap();
        manifest(yaml.as_bytes());
        let objects = |text: &str| {
            let rendering = render(text.as_bytes(), &settings(), false);
            rendering.map(|rendering| rendering.objects).map_err(|error| error.to_string())
        };
        let from_yaml = objects(&yaml);
        prop_assert!(from_yaml.is_ok(), "{from_yaml:?}");
        prop_assert_eq!(from_yaml, objects(&json.to_string()));
    }
}
