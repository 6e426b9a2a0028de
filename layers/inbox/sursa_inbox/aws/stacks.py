"""CloudFormation."""

from botocore.exceptions import ClientError

from sursa_inbox.aws.clients import Clients, error_code


def describe_stack(clients: Clients, name: str) -> tuple[str, dict[str, str]] | None:
    """Its status and outputs, or None if there is no such stack."""
    try:
        [stack] = clients["cloudformation"].describe_stacks(StackName=name)["Stacks"]
    except ClientError as error:
        if error_code(error) == "ValidationError":
            return None
        raise
    return stack["StackStatus"], {each["OutputKey"]: each["OutputValue"] for each in stack.get("Outputs", ())}
