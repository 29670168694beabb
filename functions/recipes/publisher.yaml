Transform: AWS::Serverless-2016-10-31
Resources:
  Api:
    Type: AWS::Serverless::Function
    Properties:
      Runtime: python3.13
      CodeUri: api/
      Handler: app.handler
      Environment:
        Variables:
          JOBS_QUEUE_URL: !Sub https://sqs.${AWS::Region}.${AWS::URLSuffix}/${AWS::AccountId}/shop_ingress
      Policies:
        - SQSSendMessagePolicy:
            QueueName: shop_ingress
