"""The records service: it lets each team read its own part of the store, by Kubernetes RBAC."""
