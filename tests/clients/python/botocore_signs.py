"""Prints botocore's `authorization` header for each request in requests.json."""

import json

from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

for seen in json.load(open("requests.json")):
    request = AWSRequest("POST", seen["url"], seen["headers"], seen["body"].encode())
    request.context["timestamp"] = seen["headers"]["x-amz-date"]
    signer = SigV4Auth(Credentials("ASIASTANDIN", seen["secret"]), "bedrock", "us-east-1")
    text = signer.string_to_sign(request, signer.canonical_request(request))
    signer._inject_signature_to_request(request, signer.signature(text, request))
    print(request.headers["Authorization"])
