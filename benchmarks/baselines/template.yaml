Transform: AWS::Serverless-2016-10-31
Description: The usual recipe, for `sam build` only. Its requirements are the layer's, less cryptography.

Resources:
  Usual:
    Type: AWS::Serverless::Function
    Properties: {CodeUri: usual, Handler: usual.handle, Runtime: python3.13}
