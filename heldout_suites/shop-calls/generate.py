"""Write the starter suite: `python generate.py > tasks.csv`. Each label follows from the template that made it."""

import csv
import random
import sys

REQUESTS = {
    "refund": [
        "I want my money back for the {item}, order {n}.",
        "Please refund order {n}, the {item} is not what I expected.",
        "The {item} from order {n} arrived broken. Can I get a refund?",
        "Order {n}: I sent the {item} back and would like my money returned.",
        "I was charged twice for the {item} on order {n}, please pay me back.",
        "Could you reimburse me for order {n}? The {item} stopped working.",
        "Not happy with the {item} at all. Refund please, it was order {n}.",
        "The {item} is faulty, so put the money for order {n} back on my card.",
        "I'd like a full refund on {n}, the {item} fell apart in a day.",
        "You owe me the price of the {item}, I returned order {n} last week.",
    ],
    "cancel": [
        "Please cancel order {n}, I don't need the {item} any more.",
        "I ordered the {item} by mistake. Stop order {n}.",
        "Don't ship the {item}, I changed my mind about order {n}.",
        "Can you call off order {n}? I found the {item} cheaper elsewhere.",
        "Order {n} should be cancelled, we already have the {item}.",
        "Is it too late to cancel the {item}? The order number is {n}.",
        "Scrap order {n} before it goes out, wrong {item}.",
        "I'd like to withdraw my order {n} for the {item}.",
        "My son ordered the {item} without asking, cancel {n} please.",
        "Forget the {item}, I want order {n} stopped.",
    ],
    "track": [
        "Where is my {item}? It is order {n}.",
        "Has order {n} shipped yet? I'm waiting for the {item}.",
        "When will the {item} arrive? Order number {n}.",
        "Can you track order {n} for me? It's the {item}.",
        "Still no sign of the {item} from order {n}. Any news?",
        "What is the delivery status of order {n}, the {item}?",
        "I need the tracking link for the {item}, order {n}.",
        "Order {n} was due on Monday. How far away is my {item}?",
        "Which day should I be home for the {item}? Order {n}.",
        "Is the {item} on its way? My order is {n}.",
    ],
    "invoice": [
        "Could you send me the invoice for order {n}, the {item}?",
        "I need a receipt for the {item}. Order {n}.",
        "My accountant wants the bill for order {n}, that was the {item}.",
        "Please email proof of purchase for the {item}, order {n}.",
        "Order {n}: can I have a VAT invoice for the {item}?",
        "I lost the receipt for my {item}, can you resend it? It was order {n}.",
        "To claim the {item} on expenses I need the paperwork for order {n}.",
        "There was no invoice in the box with the {item}, order {n}.",
        "Send a copy of the bill for {n} please, it's for the {item}.",
        "The warranty on the {item} needs a receipt. My order was {n}.",
    ],
}
ITEMS = [
    *("kettle", "lamp", "backpack", "toaster", "jacket", "keyboard", "blender", "tent", "rug", "desk fan"),
    *("watch", "printer", "umbrella", "bike pump", "frying pan", "monitor", "pillow", "drill", "scarf", "radio"),
]
OPENINGS = ["", "", "", "Hi. ", "Hello, quick one. ", "Good morning. ", "Sorry to bother you. "]
CLOSINGS = ["", "", "", " Thanks.", " Thank you!", " Cheers."]
ITEMS_PER_REQUEST = 5


def tasks(seed: int) -> list[tuple[str, str]]:
    draw = random.Random(seed)
    numbers = iter(draw.sample(range(100, 1000), 900))
    rows = []
    for call, requests in REQUESTS.items():
        for request in requests:
            for item in draw.sample(ITEMS, ITEMS_PER_REQUEST):
                n = next(numbers)
                message = draw.choice(OPENINGS) + request.format(item=item, n=n) + draw.choice(CLOSINGS)
                rows.append((message, f"{call}({n})"))
    draw.shuffle(rows)
    return rows


if __name__ == "__main__":
    csv.writer(sys.stdout, lineterminator="\n").writerows([("input", "expected"), *tasks(seed=1)])
