import openai

client = openai.OpenAI()
chat = {"model": "gpt-5.4", "messages": [{"role": "user", "content": "Say hello"}]}
responses = {"model": "gpt-5.4", "input": "Say hello"}

assert chat["model"] in [model.id for model in client.models.list()]

print(client.chat.completions.create(**chat).choices[0].message.content)
# The usual idiom, which a usage chunk that nobody asked for would break: that chunk has no choices.
print("".join(chunk.choices[0].delta.content or "" for chunk in client.chat.completions.create(stream=True, **chat)))

print(client.responses.create(**responses).output_text)
with client.responses.stream(**responses) as stream:
    print(stream.get_final_response().output_text)

try:
    client.responses.create(**responses)
except openai.APIStatusError as error:
    print(error.status_code, error.body["message"])
