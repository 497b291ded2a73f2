"""The first process of the nested cluster: starts a one-node Kubernetes inside the namespaces it was given.

Usage: node.py STATE_FOLDER OCI_LAYOUT. The node has no link to any other network.
"""

import json
import os
import secrets
import socket
import subprocess
import sys
import time
from pathlib import Path

ADDRESS = "10.200.0.1"
REGISTRY = f"{ADDRESS}:5000"
PODS = "10.244.0.0/16"
TRIAL_PODS = "10.244.128.0/17"
PAUSE_IMAGE = "localhost/skilltrial-busybox:1"
# The kubelet writes these machine-wide settings. It is shown copies, so that the machine keeps its own.
SHIELDED_SETTINGS = (
    *("vm/overcommit_memory", "vm/panic_on_oom", "kernel/panic", "kernel/panic_on_oops"),
    *("kernel/keys/root_maxkeys", "kernel/keys/root_maxbytes"),
)
# Trial pods get their own half of the pod network, so that a firewall can stand in for NetworkPolicy.
ADDRESSING_PLUGIN = """#!/bin/sh
case "$CNI_ARGS;" in
  *K8S_POD_NAMESPACE=*-trials\\;*) sed 's/10.244.0.2/10.244.128.2/; s/10.244.127.254/10.244.255.254/' ;;
  *) cat ;;
esac | /usr/lib/cni/host-local
"""


def sh(line):
    subprocess.run(line, shell=True, check=True, stdout=subprocess.DEVNULL)


def until(line):
    deadline = time.monotonic() + 120
    while subprocess.run(line, shell=True, capture_output=True, check=False).returncode:
        if time.monotonic() > deadline:
            raise TimeoutError(line)
        time.sleep(0.2)


def serve(program, **flags):
    arguments = [f"--{name.replace('_', '-')}={value}" for name, value in flags.items()]
    # A test can kill it by its id, and keep it down with a file.
    again = 'while :; do [ -e "$0.away" ] || { "$0" "$@" & echo $! > "$0.pid"; wait; }; sleep 0.2; done'
    with Path(f"{program}.log").open("w") as log:
        subprocess.Popen(["sh", "-c", again, program, *arguments], stdout=log, stderr=log)


def write(name, document):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(document if isinstance(document, str) else json.dumps(document))
    return Path(name).resolve()


def make_network():
    socket.sethostname("node")
    sh("ip link set lo up && ip link add uplink type bridge && ip link set uplink up")
    sh(f"ip address add {ADDRESS}/24 dev uplink && ip route add default dev uplink")


def aggregation_flags():
    """The API server's flags for serving APIServices, with an authority and a client certificate as kubeadm's."""
    new = "openssl req -x509 -newkey rsa:2048 -nodes"
    sh(f"{new} -subj /CN=front-proxy-ca -keyout front-proxy-ca.key -out front-proxy-ca.crt 2>&1")
    sh(
        f"{new} -subj /CN=front-proxy-client -CA front-proxy-ca.crt -CAkey front-proxy-ca.key"
        " -addext basicConstraints=critical,CA:FALSE -addext extendedKeyUsage=clientAuth"
        " -keyout front-proxy-client.key -out front-proxy-client.crt 2>&1"
    )
    return {
        "requestheader_client_ca_file": "front-proxy-ca.crt",
        "requestheader_allowed_names": "front-proxy-client",
        "requestheader_username_headers": "X-Remote-User",
        "requestheader_group_headers": "X-Remote-Group",
        "requestheader_extra_headers_prefix": "X-Remote-Extra-",
        "proxy_client_cert_file": "front-proxy-client.crt",
        "proxy_client_key_file": "front-proxy-client.key",
    }


def start_control_plane():
    names = f"subjectAltName=IP:{ADDRESS},IP:10.96.0.1,IP:127.0.0.1,DNS:kubernetes.default.svc"
    sh(f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=node -addext {names} -keyout key.pem -out cert.pem 2>&1")
    token = secrets.token_hex()
    cluster = {"server": f"https://{ADDRESS}:6443", "certificate-authority": str(Path("cert.pem").resolve())}
    kubeconfig = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
        "current-context": "test",
    }
    os.environ["KUBECONFIG"] = str(write("kubeconfig", kubeconfig))
    serve("etcd", data_dir="etcd", unsafe_no_fsync="true")
    serve(
        "kube-apiserver",
        etcd_servers="http://127.0.0.1:2379",
        advertise_address=ADDRESS,
        tls_cert_file="cert.pem",
        tls_private_key_file="key.pem",
        token_auth_file=write("users.csv", f"{token},test,test,system:masters\n"),
        authorization_mode="RBAC",
        service_cluster_ip_range="10.96.0.0/16",
        service_account_key_file="key.pem",
        service_account_signing_key_file="key.pem",
        service_account_issuer="https://kubernetes.default.svc",
        kubelet_preferred_address_types="InternalIP",
        feature_gates="WatchList=false",  # this build of etcd lacks the progress events that it needs
        **aggregation_flags(),
    )
    until("kubectl get --raw /readyz")
    alone = {"kubeconfig": "kubeconfig", "leader_elect": "false", "secure_port": 0}
    serve("kube-scheduler", **alone)
    serve("kube-controller-manager", **alone, service_account_private_key_file="key.pem", root_ca_file="cert.pem")


def isolate_mounts():
    """Give the kubelet folders of its own, and this process's cgroups as the roots."""
    sh("umount --recursive /sys/fs/cgroup && mount -t tmpfs none /sys/fs/cgroup && mount -t tmpfs none /run")
    for line in Path("/proc/self/cgroup").read_text().splitlines():
        if controllers := line.split(":")[1]:
            folder = f"/sys/fs/cgroup/{controllers.removeprefix('name=')}"
            options = f"none,{controllers}" if controllers.startswith("name=") else controllers
            sh(f"mkdir {folder} && mount -t cgroup -o {options} none {folder}")
    for setting in SHIELDED_SETTINGS:
        copy = write(f"settings/{Path(setting).name}", Path("/proc/sys", setting).read_text())
        sh(f"mount --bind {copy} /proc/sys/{setting}")
    for folder in ("/var/lib/kubelet", "/var/lib/cni", "/var/log/pods", "/var/log/containers"):
        sh(f"mkdir -p {folder} .{folder} && mount --bind .{folder} {folder}")
    sh("mount --make-rshared /")


def start_runtime(images):
    write("plugins/by-namespace", ADDRESSING_PLUGIN).chmod(0o755)
    sh("ln -s /usr/lib/cni/* plugins/")
    addresses = {"subnet": PODS, "rangeStart": "10.244.0.2", "rangeEnd": "10.244.127.254"}
    bridge = {"type": "bridge", "bridge": "cni0", "isDefaultGateway": True, "hairpinMode": True}
    plugins = [bridge | {"ipam": {"type": "by-namespace", "ranges": [[addresses]]}}]
    network = write("networks/pods.conflist", {"cniVersion": "1.0.0", "name": "pods", "plugins": plugins})
    settings = f"""
        version = 2
        root = "{Path("containerd").resolve()}"
        [plugins."io.containerd.grpc.v1.cri"]
        sandbox_image = "{PAUSE_IMAGE}"
        disable_apparmor = true
        disable_hugetlb_controller = true
        restrict_oom_score_adj = true
        cni.bin_dir = "{Path("plugins").resolve()}"
        cni.conf_dir = "{network.parent}"
        registry.mirrors."{REGISTRY}".endpoint = ["http://{REGISTRY}"]
    """
    serve("containerd", config=write("containerd.toml", settings))
    until("ctr version")
    sh(f"tar --create --directory {images} oci-layout index.json blobs | ctr --namespace k8s.io images import -")


def start_node():
    kubelet = {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        "featureGates": {"KubeletInUserNamespace": True, "KubeletCrashLoopBackOffMax": True},
        "crashLoopBackOff": {"maxContainerRestartPeriod": "1s"},  # the tests kill the same container again and again
        "clusterDNS": [ADDRESS],
        "clusterDomain": "cluster.local",
        "volumeStatsAggPeriod": "5s",
        "resolvConf": "",
        "evictionHard": {"nodefs.available": "200Mi"},
        "imageGCHighThresholdPercent": 100,
    }
    serve("kubelet", config=write("kubelet.json", kubelet), kubeconfig="kubeconfig", node_ip=ADDRESS)
    serve(
        "kube-proxy",
        kubeconfig="kubeconfig",
        cluster_cidr=PODS,
        oom_score_adj=0,
        conntrack_max_per_core=0,
        conntrack_tcp_timeout_established=0,
        conntrack_tcp_timeout_close_wait=0,
    )
    zone = f"cluster.local {{\nbind {ADDRESS}\nkubernetes {{\nkubeconfig kubeconfig test\n}}\n}}\n"
    serve("coredns", conf=write("Corefile", zone))
    until("kubectl wait node/node --for=condition=Ready --timeout=1s && kubectl get serviceaccount default")


if __name__ == "__main__":
    os.chdir(sys.argv[1])
    make_network()
    start_control_plane()
    isolate_mounts()
    start_runtime(sys.argv[2])
    start_node()
    write("ready", "")
    while True:
        os.wait()
