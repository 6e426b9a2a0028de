AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: sursa-inbox receives Sursa's webhooks and gives each to your consumers once, in order.

Parameters:
  Architecture:
    Type: String
    Default: arm64
    AllowedValues: [arm64, x86_64]
  RetentionDays:
    Type: Number
    Default: 90
    MinValue: 35
    Description: How long a closed event is kept. Ids must outlive Sursa's feed, which keeps 30 days.
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1827, 3653]
  ProcessorConcurrency:
    Type: Number
    Default: 5
    MinValue: 2
    MaxValue: 1000
    Description: Processors at once for new events; two more serve the rest. A new account may run 10 functions in all, and the receiver needs some.
  ProcessorMemory:
    Type: Number
    Default: 1024
    MinValue: 512
    MaxValue: 10240
    Description: In MB, for the processor and all your consumers. It buys CPU too, a whole core at 1,769.
  RequestsPerSecond:
    Type: Number
    Default: 100
    MinValue: 1
    Description: The API's throttle. Sursa sends one delivery at a time, so this only bounds a flood.
  SursaApiUrl:
    Type: String
    Default: https://api.sursa.com
    AllowedPattern: (https://.+|http://127\.0\.0\.1:\d+)
  ReconcileSchedule:
    Type: String
    Default: rate(15 minutes)
    Description: How often to read Sursa's feed. At least hourly, or its alarm rings.
  RotationDays:
    Type: Number
    Default: 90
    MinValue: 0
    Description: The signing secret is rotated at this age. 0 means never.
  AlarmEmail:
    Type: String
    Default: ""
    AllowedPattern: (\S+@\S+)?
    Description: Where alarms go. AWS sends it a link to confirm.
  AlarmTopicArn:
    Type: String
    Default: ""
    AllowedPattern: (arn:.+)?
    Description: An SNS topic of your own for the alarms, in place of a new one.
  # The rest is for a company's rules. docs/production.md says what each needs.
  VpcSubnetIds:
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: \s*(subnet-[0-9a-f]+)?\s*
    ConstraintDescription: must be subnet ids with commas between them
    Description: Private subnets for the processor, which runs your consumers.
  VpcSecurityGroupIds:
    Type: CommaDelimitedList
    Default: ""
    AllowedPattern: \s*(sg-[0-9a-f]+)?\s*
    ConstraintDescription: must be security group ids with commas between them
    Description: The processor's security groups in those subnets.
  KmsKeyArn:
    Type: String
    Default: ""
    AllowedPattern: (arn:[a-z-]+:kms:[a-z0-9-]+:\d{12}:key/[a-z0-9-]+)?
    ConstraintDescription: must be a key's ARN, since CloudWatch Logs takes no alias or id
    Description: Your own symmetric key, in this region, for the table, bucket, queues, secrets, logs and topic.
  PermissionsBoundaryArn:
    Type: String
    Default: ""
    AllowedPattern: (arn:[a-z-]+:iam::(\d{12}|aws):policy/\S+)?
    ConstraintDescription: must be an IAM policy's ARN
    Description: The permissions boundary of every role.
  Tracing:
    Type: String
    Default: "false"
    AllowedValues: ["true", "True", "TRUE", "false", "False", "FALSE"]
    Description: X-Ray on every function. A handler's spans join its event's trace.
  DomainName:
    Type: String
    Default: ""
    AllowedPattern: (([a-z0-9-]+\.)+[a-z0-9-]+)?
    ConstraintDescription: must be a host name in lower case, without https:// or a path, as in hooks.example.com
    Description: The webhook's own host name.
  CertificateArn:
    Type: String
    Default: ""
    AllowedPattern: (arn:[a-z-]+:acm:[a-z0-9-]+:\d{12}:certificate/\S+)?
    ConstraintDescription: must be an ACM certificate's ARN
    Description: A certificate for DomainName, in this region.

Rules:
  SubnetsNeedGroups:
    RuleCondition: !EachMemberEquals [!Ref VpcSecurityGroupIds, ""]
    Assertions:
      - Assert: !EachMemberEquals [!Ref VpcSubnetIds, ""]
        AssertDescription: VpcSubnetIds needs VpcSecurityGroupIds. Give both or neither.
  GroupsNeedSubnets:
    RuleCondition: !EachMemberEquals [!Ref VpcSubnetIds, ""]
    Assertions:
      - Assert: !EachMemberEquals [!Ref VpcSecurityGroupIds, ""]
        AssertDescription: VpcSecurityGroupIds needs VpcSubnetIds. Give both or neither.
  NoEmptyIds:
    RuleCondition: !Not [!EachMemberEquals [!Ref VpcSubnetIds, ""]]
    Assertions:
      - Assert: !Not [!Or [!Contains [!Ref VpcSubnetIds, ""], !Contains [!Ref VpcSecurityGroupIds, ""]]]
        AssertDescription: VpcSubnetIds needs VpcSecurityGroupIds, and neither may have a comma too many.
  DomainNeedsCertificate:
    RuleCondition: !Equals [!Ref CertificateArn, ""]
    Assertions:
      - Assert: !Equals [!Ref DomainName, ""]
        AssertDescription: DomainName needs CertificateArn. Give both or neither.
  CertificateNeedsDomain:
    RuleCondition: !Equals [!Ref DomainName, ""]
    Assertions:
      - Assert: !Equals [!Ref CertificateArn, ""]
        AssertDescription: CertificateArn needs DomainName. Give both or neither.

Conditions:
  MakesTopic: !Equals [!Ref AlarmTopicArn, ""]
  HasEmail: !Not [!Equals [!Ref AlarmEmail, ""]]
  InVpc: !Not [!Equals [!Join ["", !Ref VpcSubnetIds], ""]]
  HasKey: !Not [!Equals [!Ref KmsKeyArn, ""]]
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundaryArn, ""]]
  IsTraced: !Or [!Equals [!Ref Tracing, "true"], !Equals [!Ref Tracing, "True"], !Equals [!Ref Tracing, "TRUE"]]
  HasDomain: !And [!Not [!Equals [!Ref DomainName, ""]], !Not [!Equals [!Ref CertificateArn, ""]]]

Globals:
  Function:
    Runtime: python3.13
    Architectures: [!Ref Architecture]
    MemorySize: 512
    Layers: [!Ref InboxLayer]
    Tracing: !If [IsTraced, Active, PassThrough]
    PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]  # for a function that you add
    Environment:
      Variables:
        INBOX_STACK: !Ref AWS::StackName
        INBOX_TABLE: !Ref Table
        INBOX_QUEUE: !Ref Queue
        INBOX_WAKE_QUEUE: !Ref WakeQueue
        INBOX_BUCKET: !Ref Bodies
        INBOX_SIGNING_SECRET: !Ref SigningSecret
        INBOX_RETENTION_DAYS: !Ref RetentionDays
        INBOX_ADMIN_KEY: !Ref AdminKey
        INBOX_READER_KEY: !Ref ReaderKey
        INBOX_SURSA_URL: !Ref SursaApiUrl
        INBOX_AWS_ENDPOINT: ""  # for `sam local invoke`, which sets only the variables named here
        INBOX_TRACING: !If [IsTraced, "true", !Ref AWS::NoValue]
        # Otherwise Powertools' tracer would copy what a function returns or raises, which may quote an event, to X-Ray.
        POWERTOOLS_TRACER_CAPTURE_RESPONSE: !If [IsTraced, "false", !Ref AWS::NoValue]
        POWERTOOLS_TRACER_CAPTURE_ERROR: !If [IsTraced, "false", !Ref AWS::NoValue]

Resources:
  # ---------------------------------------------------------------- your consumers' permissions

  # What your consumers may do in AWS. Add your own statements to this list.
  ConsumerPermissions:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Sid: ConsumerSecrets  # for sursa_inbox.secret("NAME")
            Effect: Allow
            Action: secretsmanager:GetSecretValue
            Resource: !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:${AWS::StackName}/consumers/*

  # ---------------------------------------------------------------- data, which outlives the stack

  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BillingMode: PAY_PER_REQUEST
      SSESpecification: !If [HasKey, {SSEEnabled: true, SSEType: KMS, KMSMasterKeyId: !Ref KmsKeyArn}, !Ref AWS::NoValue]
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      TimeToLiveSpecification: {AttributeName: expires_at, Enabled: true}
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: open_key, AttributeType: S}
        - {AttributeName: agenda, AttributeType: S}
        - {AttributeName: due_at, AttributeType: S}
        - {AttributeName: id, AttributeType: S}
        - {AttributeName: timeline, AttributeType: S}
        - {AttributeName: received_at, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      LocalSecondaryIndexes:
        - IndexName: open-events
          KeySchema:
            - {AttributeName: pk, KeyType: HASH}
            - {AttributeName: open_key, KeyType: RANGE}
          Projection: {ProjectionType: INCLUDE, NonKeyAttributes: [type, sequence, rank, state, waiting]}
      GlobalSecondaryIndexes:
        - IndexName: by-due-time
          KeySchema:
            - {AttributeName: agenda, KeyType: HASH}
            - {AttributeName: due_at, KeyType: RANGE}
          Projection: {ProjectionType: INCLUDE, NonKeyAttributes: [since, notices]}
        - IndexName: by-id
          KeySchema:
            - {AttributeName: id, KeyType: HASH}
          Projection: {ProjectionType: KEYS_ONLY}
        - IndexName: by-time
          KeySchema:
            - {AttributeName: timeline, KeyType: HASH}
            - {AttributeName: received_at, KeyType: RANGE}
          Projection: {ProjectionType: INCLUDE, NonKeyAttributes: [type, source]}

  # No lifecycle rule: an open event never expires, so the sweeper deletes each body when its event does.
  Bodies:
    Type: AWS::S3::Bucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      PublicAccessBlockConfiguration:
        BlockPublicAcls: true
        BlockPublicPolicy: true
        IgnorePublicAcls: true
        RestrictPublicBuckets: true
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - !If
            - HasKey
            - {ServerSideEncryptionByDefault: {SSEAlgorithm: "aws:kms", KMSMasterKeyID: !Ref KmsKeyArn}, BucketKeyEnabled: true}
            - {ServerSideEncryptionByDefault: {SSEAlgorithm: AES256}}

  # No SecretString: CloudFormation would write it over the real value whenever it changed.
  SigningSecret:
    Type: AWS::SecretsManager::Secret
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: Sursa's signing secrets (whsec_...), newest first, separated by white space.
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  AdminKey:
    Type: AWS::SecretsManager::Secret
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: A Sursa key with the admin role and webhooks:manage, for the feed and the endpoint.
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  ReaderKey:
    Type: AWS::SecretsManager::Secret
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      Description: A Sursa key with the endpoint's role, data profile and collections, for reading objects.
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  # ---------------------------------------------------------------- shared code and the queues

  InboxLayer:
    Type: AWS::Serverless::LayerVersion
    Metadata:
      BuildMethod: makefile
    Properties:
      ContentUri: layers/inbox
      CompatibleRuntimes: [python3.13]
      CompatibleArchitectures: [arm64, x86_64]
      RetentionPolicy: Delete

  # The cryptography package, for the receiver alone: it is large, and the processor needs the room for your packages.
  ReceiverLayer:
    Type: AWS::Serverless::LayerVersion
    Metadata:
      BuildMethod: makefile
    Properties:
      ContentUri: layers/inbox
      CompatibleRuntimes: [python3.13]
      CompatibleArchitectures: [arm64, x86_64]
      RetentionPolicy: Delete

  Queue:
    Type: AWS::SQS::Queue
    Properties:
      FifoQueue: true
      DeduplicationScope: messageGroup
      FifoThroughputLimit: perMessageGroupId
      VisibilityTimeout: 960  # the processor's timeout and a minute. The sweeper goes past a blocked group.
      SqsManagedSseEnabled: !If [HasKey, false, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetters.Arn, maxReceiveCount: 5}

  # Wake-ups can be delayed, which a FIFO queue's messages cannot. The sweeper makes up for any that is lost.
  WakeQueue:
    Type: AWS::SQS::Queue
    Properties:
      VisibilityTimeout: 960  # the processor's timeout and a minute
      MessageRetentionPeriod: 900
      SqsManagedSseEnabled: !If [HasKey, false, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  DeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      FifoQueue: true
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: !If [HasKey, false, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  # ---------------------------------------------------------------- receiver

  Api:
    Type: AWS::ApiGatewayV2::Api
    Properties:
      Name: !Ref AWS::StackName
      ProtocolType: HTTP

  ApiIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Properties:
      ApiId: !Ref Api
      IntegrationType: AWS_PROXY
      IntegrationUri: !Sub arn:${AWS::Partition}:apigateway:${AWS::Region}:lambda:path/2015-03-31/functions/${Receiver.Arn}/invocations
      PayloadFormatVersion: "2.0"

  ApiRoute:
    Type: AWS::ApiGatewayV2::Route
    Properties:
      ApiId: !Ref Api
      RouteKey: POST /sursa
      Target: !Sub integrations/${ApiIntegration}

  ApiStage:
    Type: AWS::ApiGatewayV2::Stage
    Properties:
      ApiId: !Ref Api
      StageName: $default
      AutoDeploy: true
      DefaultRouteSettings:
        ThrottlingRateLimit: !Ref RequestsPerSecond
        ThrottlingBurstLimit: !Ref RequestsPerSecond

  Domain:
    Type: AWS::ApiGatewayV2::DomainName
    Condition: HasDomain
    Properties:
      DomainName: !Ref DomainName
      DomainNameConfigurations: [{CertificateArn: !Ref CertificateArn, EndpointType: REGIONAL, SecurityPolicy: TLS_1_2}]

  DomainMapping:
    Type: AWS::ApiGatewayV2::ApiMapping
    Condition: HasDomain
    Properties: {ApiId: !Ref Api, DomainName: !Ref Domain, Stage: !Ref ApiStage}

  ApiPermission:
    Type: AWS::Lambda::Permission
    Properties:
      Action: lambda:InvokeFunction
      FunctionName: !Ref Receiver
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/*/POST/sursa

  Receiver:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: functions/receiver
      Handler: receiver.handle
      Timeout: 9  # Sursa waits 10 s
      Layers: [!Ref ReceiverLayer]
      Role: !GetAtt ReceiverRole.Arn
      LoggingConfig: {LogGroup: !Ref ReceiverLogs}

  ReceiverLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  ReceiverRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      ManagedPolicyArns:
        - !If [HasKey, !Ref KeyPermissions, !Ref AWS::NoValue]
        - !If [IsTraced, !Ref TracingPermissions, !Ref AWS::NoValue]
      Policies:
        - PolicyName: receiver
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ReceiverLogs.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:UpdateItem]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: [s3:PutObject, s3:DeleteObject]
                Resource: !Sub ${Bodies.Arn}/*
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt Queue.Arn
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !GetAtt SigningSecret.Id  # its ARN. MiniStack gives the name for !Ref.

  # ---------------------------------------------------------------- processor

  Processor:
    Type: AWS::Serverless::Function
    Metadata:
      BuildMethod: makefile  # as SAM would, and then precompiled
      ContextPath: !Sub functions/processor/sam-build/${Architecture}
    Properties:
      CodeUri: functions/processor
      Handler: processor.handle
      Timeout: 900  # a call may take 600 s
      MemorySize: !Ref ProcessorMemory
      Role: !GetAtt ProcessorRole.Arn
      LoggingConfig: {LogGroup: !Ref ProcessorLogs}
      VpcConfig: !If [InVpc, {SubnetIds: !Ref VpcSubnetIds, SecurityGroupIds: !Ref VpcSecurityGroupIds}, !Ref AWS::NoValue]
      Events:
        Notices:
          Type: SQS
          Properties:
            Queue: !GetAtt Queue.Arn
            BatchSize: 10
            ScalingConfig: {MaximumConcurrency: !Ref ProcessorConcurrency}
        WakeUps:
          Type: SQS
          Properties:
            Queue: !GetAtt WakeQueue.Arn
            BatchSize: 10
            ScalingConfig: {MaximumConcurrency: 2}  # the least. Each invocation can serve many consumers.

  ProcessorLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  ProcessorRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      ManagedPolicyArns:
        - !Ref ConsumerPermissions
        - !If [InVpc, !Ref VpcPermissions, !Ref AWS::NoValue]
        - !If [HasKey, !Ref KeyPermissions, !Ref AWS::NoValue]
        - !If [IsTraced, !Ref TracingPermissions, !Ref AWS::NoValue]
      Policies:
        - PolicyName: processor
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ProcessorLogs.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem]
                Resource: !GetAtt Table.Arn
              - Effect: Deny  # consumers run with this role, and must not widen the scope
                Action: [dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem]
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAnyValue:StringEquals: {dynamodb:LeadingKeys: [setup]}
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: !GetAtt ReaderKey.Id
              - Effect: Allow
                Action: dynamodb:Query
                Resource:
                  - !GetAtt Table.Arn
                  - !Sub ${Table.Arn}/index/open-events
                  - !Sub ${Table.Arn}/index/by-due-time
                  - !Sub ${Table.Arn}/index/by-time
              - Effect: Allow
                Action: [s3:GetObject, s3:DeleteObject]
                Resource: !Sub ${Bodies.Arn}/*
              - Effect: Allow
                Action: s3:ListBucket  # without it, S3 answers a read of a missing body with 403
                Resource: !GetAtt Bodies.Arn
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage*, sqs:GetQueueAttributes]
                Resource: [!GetAtt Queue.Arn, !GetAtt WakeQueue.Arn]
              - Effect: Allow
                Action: sqs:SendMessage*
                Resource: [!GetAtt Queue.Arn, !GetAtt WakeQueue.Arn]

  # ---------------------------------------------------------------- sweeper

  Sweeper:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: functions/sweeper
      Handler: sweeper.handle
      Timeout: 90
      MemorySize: 256
      Role: !GetAtt SweeperRole.Arn
      LoggingConfig: {LogGroup: !Ref SweeperLogs}
      Environment:
        Variables:
          INBOX_ALARM_TOPIC: !If [MakesTopic, !Ref AlarmTopic, !Ref AlarmTopicArn]
      Events:
        EveryMinute:
          Type: Schedule
          Properties: {Schedule: rate(1 minute)}

  SweeperLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  # For the messages that name a failing consumer. If your own topic has another key than KmsKeyArn, allow its use here.
  AlertPermissions:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: sns:Publish
            Resource: !If [MakesTopic, !Ref AlarmTopic, !Ref AlarmTopicArn]

  SweeperRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      ManagedPolicyArns:
        - !Ref AlertPermissions
        - !If [HasKey, !Ref KeyPermissions, !Ref AWS::NoValue]
        - !If [IsTraced, !Ref TracingPermissions, !Ref AWS::NoValue]
      Policies:
        - PolicyName: sweeper
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt SweeperLogs.Arn
              - Effect: Allow
                Action: dynamodb:Query
                Resource: [!GetAtt Table.Arn, !Sub "${Table.Arn}/index/by-due-time", !Sub "${Table.Arn}/index/by-time"]
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:Scan, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: s3:DeleteObject
                Resource: !Sub ${Bodies.Arn}/*
              - Effect: Allow
                # SendMessage* is one action in AWS; MiniStack has a second for batches.
                Action: sqs:SendMessage*
                Resource: [!GetAtt Queue.Arn, !GetAtt WakeQueue.Arn]

  # ---------------------------------------------------------------- reconciler

  Reconciler:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: functions/reconciler
      Handler: reconciler.handle
      Timeout: 840
      Role: !GetAtt ReconcilerRole.Arn
      LoggingConfig: {LogGroup: !Ref ReconcilerLogs}
      Events:
        Scheduled:
          Type: Schedule
          Properties: {Schedule: !Ref ReconcileSchedule}

  ReconcilerLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  ReconcilerRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      ManagedPolicyArns:
        - !If [HasKey, !Ref KeyPermissions, !Ref AWS::NoValue]
        - !If [IsTraced, !Ref TracingPermissions, !Ref AWS::NoValue]
      Policies:
        - PolicyName: reconciler
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ReconcilerLogs.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:Query, dynamodb:PutItem, dynamodb:UpdateItem]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: dynamodb:DeleteItem  # a possible loss that has run, or is accepted
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringEquals: {"dynamodb:LeadingKeys": [setup]}
              - Effect: Allow
                Action: dynamodb:Query
                Resource:
                  - !Sub ${Table.Arn}/index/by-due-time
                  - !Sub ${Table.Arn}/index/by-id
                  - !Sub ${Table.Arn}/index/by-time
              - Effect: Allow
                Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
                Resource: !Sub ${Bodies.Arn}/*
              - Effect: Allow
                Action: s3:ListBucket  # without it, S3 answers a read of a missing body with 403
                Resource: !GetAtt Bodies.Arn
              - Effect: Allow
                Action: sqs:SendMessage*
                Resource: !GetAtt Queue.Arn
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: [!GetAtt AdminKey.Id, !GetAtt ReaderKey.Id, !GetAtt SigningSecret.Id]

  # ---------------------------------------------------------------- rotation

  Rotation:
    Type: AWS::Serverless::StateMachine
    Properties:
      DefinitionUri: statemachines/rotation.asl.json
      DefinitionSubstitutions: {Rotator: !GetAtt Rotator.Arn}
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]  # its role and its schedule's
      Tracing: !If [IsTraced, {Enabled: true}, !Ref AWS::NoValue]
      Policies:
        - Statement: [{Effect: Allow, Action: lambda:InvokeFunction, Resource: !GetAtt Rotator.Arn}]
        - !If
          - IsTraced
          - Statement:
              - Effect: Allow
                Action: [xray:PutTraceSegments, xray:PutTelemetryRecords, xray:GetSamplingRules, xray:GetSamplingTargets]
                Resource: "*"
          - !Ref AWS::NoValue
      Events:
        Daily:  # it goes by the secret's age, since a 90-day rate would start over at each change
          Type: Schedule
          Properties:
            Schedule: rate(1 day)
            Input: !Sub '{"every_days": ${RotationDays}}'

  Rotator:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: functions/rotator
      Handler: rotator.handle
      Timeout: 80  # less than the 90 s for which a rotation holds its lease
      MemorySize: 256
      Role: !GetAtt RotatorRole.Arn
      LoggingConfig: {LogGroup: !Ref RotatorLogs}

  RotatorLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  RotatorRole:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundaryArn, !Ref AWS::NoValue]
      ManagedPolicyArns:
        - !If [HasKey, !Ref KeyPermissions, !Ref AWS::NoValue]
        - !If [IsTraced, !Ref TracingPermissions, !Ref AWS::NoValue]
      Policies:
        - PolicyName: rotator
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt RotatorLogs.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource: [!GetAtt AdminKey.Id, !GetAtt SigningSecret.Id]
              - Effect: Allow
                Action: secretsmanager:PutSecretValue
                Resource: !GetAtt SigningSecret.Id

  # ---------------------------------------------------------------- what the functions need for a key, a VPC and tracing

  # Each function both reads and writes something under the key.
  KeyPermissions:
    Type: AWS::IAM::ManagedPolicy
    Condition: HasKey
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [kms:Decrypt, kms:GenerateDataKey]
            Resource: !Ref KmsKeyArn
            Condition:
              StringEquals:
                kms:ViaService:
                  - !Sub dynamodb.${AWS::Region}.amazonaws.com
                  - !Sub s3.${AWS::Region}.amazonaws.com
                  - !Sub secretsmanager.${AWS::Region}.amazonaws.com
                  - !Sub sns.${AWS::Region}.amazonaws.com
                  - !Sub sqs.${AWS::Region}.amazonaws.com
          - Effect: Allow
            Action: [kms:Encrypt, kms:Decrypt, kms:ReEncrypt*, kms:GenerateDataKey*, kms:DescribeKey]
            Resource: !Ref KmsKeyArn
            Condition:
              StringEquals:
                kms:ViaService: [!Sub "logs.${AWS::Region}.amazonaws.com"]

  VpcPermissions:
    Type: AWS::IAM::ManagedPolicy
    Condition: InVpc
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action:
              - ec2:CreateNetworkInterface
              - ec2:DeleteNetworkInterface
              - ec2:DescribeNetworkInterfaces
              - ec2:DescribeSubnets
              - ec2:AssignPrivateIpAddresses
              - ec2:UnassignPrivateIpAddresses
            Resource: "*"  # Lambda accepts no less
            Condition:
              "Null": {lambda:SourceFunctionArn: "true"}  # for Lambda itself, and not for the consumers' code

  TracingPermissions:
    Type: AWS::IAM::ManagedPolicy
    Condition: IsTraced
    Properties:
      PolicyDocument:
        Version: "2012-10-17"
        Statement: [{Effect: Allow, Action: [xray:PutTraceSegments, xray:PutTelemetryRecords], Resource: "*"}]

  # ---------------------------------------------------------------- operators' permissions

  # No lambda:InvokeFunction: whoever may invoke the processor or the reconciler can make it change things.
  ViewerPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: For the sursa-inbox commands and console pages that look. It can read bodies, and change nothing.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: cloudformation:DescribeStacks
            Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/${AWS::StackName}/*
          - Effect: Allow
            Action: cloudwatch:DescribeAlarms  # a listing by prefix names no alarm, so MiniStack checks it against "*"
            Resource: "*"
          - Effect: Allow
            Action: sns:ListSubscriptionsByTopic
            Resource: !If [MakesTopic, !Ref AlarmTopic, !Ref AlarmTopicArn]
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:BatchGetItem]
            Resource: !GetAtt Table.Arn
          - Effect: Allow
            Action: dynamodb:Query
            Resource: [!GetAtt Table.Arn, !Sub "${Table.Arn}/index/*"]
          - Effect: Allow
            Action: s3:GetObject
            Resource: !Sub ${Bodies.Arn}/*
          - Effect: Allow
            Action: s3:ListBucket  # without it, S3 answers a read of a missing body with 403
            Resource: !GetAtt Bodies.Arn
          - !If
            - HasKey
            - Effect: Allow
              Action: kms:Decrypt
              Resource: !Ref KmsKeyArn
              Condition:
                StringEquals:
                  kms:ViaService:
                    - !Sub dynamodb.${AWS::Region}.amazonaws.com
                    - !Sub s3.${AWS::Region}.amazonaws.com
            - !Ref AWS::NoValue

  OperatorPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: For the sursa-inbox commands that look and repair, and for reconcile and rotate.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: cloudformation:DescribeStacks
            Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/${AWS::StackName}/*
          - Effect: Allow
            Action: cloudwatch:DescribeAlarms  # a listing by prefix names no alarm, so MiniStack checks it against "*"
            Resource: "*"
          - Effect: Allow
            Action: sns:ListSubscriptionsByTopic
            Resource: !If [MakesTopic, !Ref AlarmTopic, !Ref AlarmTopicArn]
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:BatchGetItem, dynamodb:PutItem, dynamodb:UpdateItem, dynamodb:DeleteItem]
            Resource: !GetAtt Table.Arn
          - Effect: Allow
            Action: dynamodb:Query
            Resource: [!GetAtt Table.Arn, !Sub "${Table.Arn}/index/*"]
          - Effect: Allow
            Action: [s3:GetObject, s3:PutObject, s3:DeleteObject]
            Resource: !Sub ${Bodies.Arn}/*
          - Effect: Allow
            Action: s3:ListBucket  # without it, S3 answers a read of a missing body with 403
            Resource: !GetAtt Bodies.Arn
          - Effect: Allow
            Action: sqs:SendMessage*
            Resource: [!GetAtt Queue.Arn, !GetAtt WakeQueue.Arn]
          - Effect: Allow
            Action: secretsmanager:GetSecretValue
            Resource: !GetAtt ReaderKey.Id
          - Effect: Allow
            Action: lambda:InvokeFunction
            Resource: [!GetAtt Processor.Arn, !GetAtt Reconciler.Arn]
          - Effect: Allow
            Action: states:StartExecution
            Resource: !Ref Rotation
          - Effect: Allow
            Action: states:DescribeExecution
            Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${Rotation.Name}:*
          - !If
            - HasKey
            - Effect: Allow
              Action: [kms:Decrypt, kms:GenerateDataKey]
              Resource: !Ref KmsKeyArn
              Condition:
                StringEquals:
                  kms:ViaService:
                    - !Sub dynamodb.${AWS::Region}.amazonaws.com
                    - !Sub s3.${AWS::Region}.amazonaws.com
                    - !Sub secretsmanager.${AWS::Region}.amazonaws.com
                    - !Sub sqs.${AWS::Region}.amazonaws.com
            - !Ref AWS::NoValue

  SetupPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: With the operator's policy, for sursa-inbox connect, disconnect and doctor.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [secretsmanager:GetSecretValue, secretsmanager:PutSecretValue]
            Resource: [!GetAtt SigningSecret.Id, !GetAtt AdminKey.Id, !GetAtt ReaderKey.Id]
          - Effect: Allow
            Action: sns:Subscribe
            Resource: !If [MakesTopic, !Ref AlarmTopic, !Ref AlarmTopicArn]
            Condition: {StringEquals: {sns:Protocol: email}}
          - Effect: Allow
            Action: iam:ListEntitiesForPolicy  # what would keep `sam delete` from deleting the stack's policies
            Resource: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:policy/${AWS::StackName}-*
          - !If
            - HasKey
            - Effect: Allow
              Action: [kms:DescribeKey, kms:GetKeyPolicy]
              Resource: !Ref KmsKeyArn
            - !Ref AWS::NoValue

  # ---------------------------------------------------------------- alarms. docs/runbook.md covers each.

  AlarmTopic:
    Type: AWS::SNS::Topic
    Condition: MakesTopic
    Properties:
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasEmail
    Properties:
      TopicArn: !If [MakesTopic, !Ref AlarmTopic, !Ref AlarmTopicArn]
      Protocol: email
      Endpoint: !Ref AlarmEmail

  ReceiverFailingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        The receiver has failed three times within an hour. Sursa keeps trying.
        Next: sursa-inbox doctor --stack-name ${AWS::StackName}
      AlarmActions: [!If [MakesTopic, !Ref AlarmTopic, !Ref AlarmTopicArn]]
      Namespace: AWS/ApiGateway
      MetricName: 5xx
      Dimensions: [{Name: ApiId, Value: !Ref Api}]
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 3
      TreatMissingData: notBreaching

  SignaturesFailingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        Signed deliveries are being refused while none is accepted. The stored secret may be wrong.
        Next: sursa-inbox doctor --stack-name ${AWS::StackName}
      AlarmActions: [!If [MakesTopic, !Ref AlarmTopic, !Ref AlarmTopicArn]]
      Namespace: SursaInbox
      MetricName: Accepted  # a refusal adds a 0, so a period without any request has no value
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 12  # Sursa's retries are minutes apart
      DatapointsToAlarm: 2
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: notBreaching

  UnfinishedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        Work has been unfinished for 15 minutes.
        Next: sursa-inbox status --stack-name ${AWS::StackName}
      AlarmActions: [!If [MakesTopic, !Ref AlarmTopic, !Ref AlarmTopicArn]]
      Namespace: SursaInbox
      MetricName: UnfinishedAge
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 900
      TreatMissingData: notBreaching

  ParkedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        A consumer has given up on an event, and that object's newer events wait.
        Next: sursa-inbox lanes --stack-name ${AWS::StackName}
      AlarmActions: [!If [MakesTopic, !Ref AlarmTopic, !Ref AlarmTopicArn]]
      Namespace: SursaInbox
      MetricName: ParkedLanes
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching

  ImportFailingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        A consumer module does not import. Its events are kept.
        Next: sursa-inbox status --stack-name ${AWS::StackName}
      AlarmActions: [!If [MakesTopic, !Ref AlarmTopic, !Ref AlarmTopicArn]]
      Namespace: SursaInbox
      MetricName: ImportFailures
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 900
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching

  UnreadableAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        Something from Sursa could not be read as an event.
        Next: sursa-inbox events --state unreadable --stack-name ${AWS::StackName}
      AlarmActions: [!If [MakesTopic, !Ref AlarmTopic, !Ref AlarmTopicArn]]
      Namespace: SursaInbox
      MetricName: Unreadable
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        The processor has died five times on one notice. No event is lost.
        Next: sam logs -n Processor --stack-name ${AWS::StackName}
      AlarmActions: [!If [MakesTopic, !Ref AlarmTopic, !Ref AlarmTopicArn]]
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt DeadLetters.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching

  SweeperStoppedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        The sweeper has not finished a run for 15 minutes, so retries do not start.
        Next: sam logs -n Sweeper --stack-name ${AWS::StackName}
      AlarmActions: [!If [MakesTopic, !Ref AlarmTopic, !Ref AlarmTopicArn]]
      Namespace: SursaInbox
      MetricName: Sweeps
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 3
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching

  ReconcilerStoppedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        The feed has not been read to its end for two hours, so missed events are not recovered.
        Next: sursa-inbox reconcile --stack-name ${AWS::StackName}
      AlarmActions: [!If [MakesTopic, !Ref AlarmTopic, !Ref AlarmTopicArn]]
      Namespace: SursaInbox
      MetricName: Reconciled
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: 2
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching

  AuditAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        The daily pass found an event that is missing, is not in Sursa's feed or differs from it.
        Or the pass, or a mirror's comparison, is overdue.
        Next: sursa-inbox audit --stack-name ${AWS::StackName}
      AlarmActions: [!If [MakesTopic, !Ref AlarmTopic, !Ref AlarmTopicArn]]
      Namespace: SursaInbox
      MetricName: AuditTrouble
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 3600
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: ignore  # a run that fails must not end the alarm

  EndpointAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        The endpoint is not active, or no longer matches the stored address and scope.
        Next: sursa-inbox status --stack-name ${AWS::StackName}
      AlarmActions: [!If [MakesTopic, !Ref AlarmTopic, !Ref AlarmTopicArn]]
      Namespace: SursaInbox
      MetricName: EndpointTrouble
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 900
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: ignore

  PossibleLossAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        Events from a time when the endpoint was not known to be live have not run, and may be lost.
        Bring them in, or accept the loss.
        Next: sursa-inbox status --stack-name ${AWS::StackName}
      AlarmActions: [!If [MakesTopic, !Ref AlarmTopic, !Ref AlarmTopicArn]]
      Namespace: SursaInbox
      MetricName: PossibleLosses
      Dimensions: [{Name: Stack, Value: !Ref AWS::StackName}]
      Statistic: Maximum
      Period: 900
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: ignore

  RotationFailedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: !Sub >-
        A rotation of the signing secret has failed.
        Next: sursa-inbox rotate --stack-name ${AWS::StackName}
      AlarmActions: [!If [MakesTopic, !Ref AlarmTopic, !Ref AlarmTopicArn]]
      Namespace: AWS/States
      MetricName: ExecutionsFailed
      Dimensions: [{Name: StateMachineArn, Value: !Ref Rotation}]
      Statistic: Sum
      Period: 3600
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanOrEqualToThreshold
      Threshold: 1
      TreatMissingData: notBreaching

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardName: !Sub ${AWS::StackName}-${AWS::Region}
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Deliveries", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
              ["SursaInbox", "Accepted", "Stack", "${AWS::StackName}"],
              ["SursaInbox", "Refused", "Stack", "${AWS::StackName}"],
              ["SursaInbox", "Unavailable", "Stack", "${AWS::StackName}"],
              ["SursaInbox", "Unreadable", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Receiver duration (ms)", "region": "${AWS::Region}", "stat": "p95", "period": 300, "metrics": [
              ["AWS/Lambda", "Duration", "FunctionName", "${Receiver}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Oldest unfinished work (s)", "region": "${AWS::Region}", "stat": "Maximum", "period": 300, "metrics": [
              ["SursaInbox", "UnfinishedAge", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Events handled a minute", "region": "${AWS::Region}", "metrics": [
              [{"expression": "SEARCH('{SursaInbox,Consumer,Stack} Stack=\"${AWS::StackName}\" MetricName=\"Ran\"', 'SampleCount', 60)", "label": ""}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Waited for a call (ms)", "region": "${AWS::Region}", "metrics": [
              [{"expression": "SEARCH('{SursaInbox,Consumer,Stack} Stack=\"${AWS::StackName}\" MetricName=\"Waited\"', 'p50', 300)", "label": "p50"}],
              [{"expression": "SEARCH('{SursaInbox,Consumer,Stack} Stack=\"${AWS::StackName}\" MetricName=\"Waited\"', 'p95', 300)", "label": "p95"}]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Handler ran (ms)", "region": "${AWS::Region}", "metrics": [
              [{"expression": "SEARCH('{SursaInbox,Consumer,Stack} Stack=\"${AWS::StackName}\" MetricName=\"Ran\"', 'p50', 300)", "label": "p50"}],
              [{"expression": "SEARCH('{SursaInbox,Consumer,Stack} Stack=\"${AWS::StackName}\" MetricName=\"Ran\"', 'p95', 300)", "label": "p95"}]]}},
          {"type": "log", "width": 24, "height": 4, "properties": {
            "title": "Consumers that are behind, and their limit", "region": "${AWS::Region}", "view": "table",
            "query": "SOURCE '${SweeperLogs}' | filter message = 'consumer_behind' | stats latest(limited_by) as limited_by_now, latest(objects) as objects_waiting, latest(@timestamp) as last_seen by consumer"}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Parked lanes", "region": "${AWS::Region}", "stat": "Maximum", "period": 300, "metrics": [
              ["SursaInbox", "ParkedLanes", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Failures", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
              ["SursaInbox", "HandlerFailures", "Stack", "${AWS::StackName}"],
              ["SursaInbox", "ImportFailures", "Stack", "${AWS::StackName}"],
              ["SursaInbox", "ProcessorErrors", "Stack", "${AWS::StackName}"]]}},
          {"type": "metric", "width": 8, "height": 6, "properties": {
            "title": "Recovery", "region": "${AWS::Region}", "stat": "Sum", "period": 300, "metrics": [
              ["SursaInbox", "Reconciled", "Stack", "${AWS::StackName}"],
              ["SursaInbox", "Recovered", "Stack", "${AWS::StackName}"],
              ["SursaInbox", "Withheld", "Stack", "${AWS::StackName}"],
              ["SursaInbox", "EndpointTrouble", "Stack", "${AWS::StackName}"]]}}
        ]}

Outputs:
  InboxVersion:
    Description: The version of sursa-inbox. The command compares it with its own before a change.
    Value: "0.3.0"
  WebhookUrl:
    Description: The address to register at Sursa.
    Value: !If [HasDomain, !Sub "https://${DomainName}/sursa", !Sub "${Api.ApiEndpoint}/sursa"]
  ApiUrl:
    Condition: HasDomain
    Description: API Gateway's own address, which goes on working.
    Value: !Sub ${Api.ApiEndpoint}/sursa
  DomainTarget:
    Condition: HasDomain
    Description: Point DomainName here in your DNS, with a CNAME or an alias.
    Value: !GetAtt Domain.RegionalDomainName
  KmsKeyArn:
    Condition: HasKey
    Value: !Ref KmsKeyArn
  SigningSecret:
    Description: Holds the secret that Sursa shows when the endpoint is registered.
    Value: !Ref SigningSecret
  Table:
    Value: !Ref Table
  Queue:
    Value: !Ref Queue
  WakeQueue:
    Value: !Ref WakeQueue
  Bucket:
    Value: !Ref Bodies
  RetentionDays:
    Value: !Ref RetentionDays
  Processor:
    Value: !Ref Processor
  Reconciler:
    Value: !Ref Reconciler
  AdminKey:
    Value: !Ref AdminKey
  ReaderKey:
    Value: !Ref ReaderKey
  SursaApiUrl:
    Value: !Ref SursaApiUrl
  Rotation:
    Value: !Ref Rotation
  AlarmTopic:
    Value: !If [MakesTopic, !Ref AlarmTopic, !Ref AlarmTopicArn]
  ViewerPolicy:
    Value: !Ref ViewerPolicy
  OperatorPolicy:
    Value: !Ref OperatorPolicy
  SetupPolicy:
    Value: !Ref SetupPolicy
  DeadLetters:
    Value: !Ref DeadLetters
