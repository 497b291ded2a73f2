"""Prints when each trial pod is created or deleted, as etcd sees it: that outlasts the API server.

Usage: pod_log.py NAMESPACE
"""

import base64
import json
import sys
import time
import urllib.request

if __name__ == "__main__":
    start, end = (base64.b64encode(f"/registry/pods/{sys.argv[1]}{last}".encode()).decode() for last in "/0")
    request = json.dumps({"create_request": {"key": start, "range_end": end}}).encode()
    for line in urllib.request.urlopen("http://127.0.0.1:2379/v3/watch", request):
        for event in json.loads(line)["result"].get("events", []):
            name, is_deleted = base64.b64decode(event["kv"]["key"]).decode().split("/")[-1], "type" in event
            if is_deleted or event["kv"]["version"] == "1":
                print(time.time(), name, -1 if is_deleted else 1, flush=True)
