"""A stand-in for Kueue's admission webhook: it gives a pod the scheduling gate and the finalizer that Kueue does.

Usage: queue_webhook.py CERTIFICATE KEY
"""

import base64
import json
import ssl
import sys

from aiohttp import web

PORT = 8443
PATCH = [
    {"op": "add", "path": "/spec/schedulingGates", "value": [{"name": "kueue.x-k8s.io/admission"}]},
    {"op": "add", "path": "/metadata/finalizers", "value": ["kueue.x-k8s.io/managed"]},
]


async def mutate(request):
    review = await request.json()
    patch = {"patchType": "JSONPatch", "patch": base64.b64encode(json.dumps(PATCH).encode()).decode()}
    return web.json_response(review | {"response": {"uid": review["request"]["uid"], "allowed": True, **patch}})


if __name__ == "__main__":
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(*sys.argv[1:])
    application = web.Application()
    application.router.add_post("/", mutate)
    web.run_app(application, port=PORT, ssl_context=context, print=None)
