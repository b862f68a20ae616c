"""Sends the commands on standard input through redis-py, and prints each reply as redis-cli --csv does."""

import sys

import redis

host, port = sys.argv[1].split(":")
client = redis.Redis(host=host, port=int(port), password=sys.argv[2] or None)
first, *rest = [line.split() for line in sys.stdin]
replies = [client.execute_command(*first)]
pipeline = client.pipeline()  # by default a transaction
for command in rest:
    pipeline.execute_command(*command)
for reply in replies + pipeline.execute():
    print(*reply, sep=",")
