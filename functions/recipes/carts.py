import json
import os

import boto3

sqs = boto3.client("sqs")


def send(record):
    sqs.send_message(QueueUrl=os.environ["JOBS_QUEUE_URL"], MessageBody=json.dumps(record))


def cart_changed(cart_id):
    send({"job": "remind", "payload": {"cartId": cart_id}})


def remind_at(cart_id, when):
    """`when` is a datetime with a time zone."""
    send({"job": "remind", "payload": {"cartId": cart_id}, "at": when.isoformat()})


def checked_out(cart_id):
    send({"job": "remind", "cancel": {"key": cart_id}})
