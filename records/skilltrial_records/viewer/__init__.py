"""The viewer behind a sign-in proxy. It parses what agents have made, so it runs apart and has no key to the store."""
