import sys

from openai import OpenAI

prompt = "Reply with the date in the message, and nothing else."
messages = [{"role": "system", "content": prompt}, {"role": "user", "content": sys.stdin.read()}]
print(OpenAI().chat.completions.create(model="gpt-4o-mini", messages=messages).choices[0].message.content)
