import json

import anthropic
import boto3
import botocore.exceptions

MODEL = "us.anthropic.claude-haiku-4-5-20251001-v1:0"
client = boto3.client("bedrock-runtime")

messages = [{"role": "user", "content": [{"text": "Say hello"}]}]
assert client.count_tokens(modelId=MODEL, input={"converse": {"messages": messages}})["inputTokens"] > 0
print(client.converse(modelId=MODEL, messages=messages)["output"]["message"]["content"][0]["text"])
events = client.converse_stream(modelId=MODEL, messages=messages)["stream"]
print("".join(event["contentBlockDelta"]["delta"]["text"] for event in events if "contentBlockDelta" in event))

request = {"max_tokens": 100, "messages": [{"role": "user", "content": "Say hello"}]}
body = json.dumps({"anthropic_version": "bedrock-2023-05-31", **request})
print(json.load(client.invoke_model(modelId=MODEL, body=body)["body"])["content"][0]["text"])
events = client.invoke_model_with_response_stream(modelId=MODEL, body=body)["body"]
print("".join(json.loads(event["chunk"]["bytes"]).get("delta", {}).get("text", "") for event in events))

claude = anthropic.AnthropicBedrock()
print(claude.messages.create(model=MODEL, **request).content[0].text)
with claude.messages.stream(model=MODEL, **request) as stream:
    print("".join(stream.text_stream))

try:
    client.converse(modelId=MODEL, messages=messages)
except botocore.exceptions.ClientError as error:
    print(error.response["Error"]["Code"], error.response["Error"]["Message"])
