import sys
from pathlib import Path

from openai import OpenAI

prompt = Path("prompt.md").read_text()
messages = [{"role": "system", "content": prompt}, {"role": "user", "content": sys.stdin.read()}]
print(OpenAI().chat.completions.create(model="gpt-4o-mini", messages=messages).choices[0].message.content)
