variable "role" {
  description = "The name of the role that publishes"
  type        = string
}

data "aws_sqs_queue" "jobs" {
  name = "shop_ingress"
}

resource "aws_iam_role_policy" "publish_jobs" {
  role = var.role
  policy = jsonencode({
    Version   = "2012-10-17"
    Statement = [{ Effect = "Allow", Action = "sqs:SendMessage", Resource = data.aws_sqs_queue.jobs.arn }]
  })
}

output "jobs_queue_url" {
  value = data.aws_sqs_queue.jobs.url
}
