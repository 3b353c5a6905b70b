"""Checks longrein's requests to the clouds with the clouds' own libraries. LONGREIN is the program."""

import json
import os
import subprocess
import tempfile
import threading
import unittest
import urllib.parse
import zipfile
from pathlib import Path

import google.auth.jwt
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from proxy import TEXT, TOKEN, Proxy, Request

SECRET = "dummy/secret+0123456789"
BEDROCK = {"CLAUDE_CODE_USE_BEDROCK": "1"}
VERTEX = {"CLAUDE_CODE_USE_VERTEX": "1"}


class Clouds(unittest.TestCase):
    def setUp(self) -> None:
        self.home = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.proxy = self.enterContext(Proxy())
        threading.Thread(target=self.proxy.serve_forever, daemon=True).start()
        self.addCleanup(self.proxy.shutdown)
        self.proxy.authority.cert_pem.write_to_path(self.home / "authority.pem")
        (self.home / "work").mkdir()

    def file(self, name: str, content: str) -> str:
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content)
        path.chmod(0o700)
        return str(path)

    def longrein(self, variables: dict[str, str], *arguments: str) -> str:
        proxy = f"http://127.0.0.1:{self.proxy.server_port}"
        environment = {
            "PATH": f"{self.home}/bin:/usr/bin:/bin",
            "HOME": str(self.home),
            "NODE_EXTRA_CA_CERTS": str(self.home / "authority.pem"),
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_GCE_CHECK": "true",
            "DOCKER_HOST": f"unix://{self.home}/docker.sock",
            **dict.fromkeys(
                ["HTTP_PROXY", "HTTPS_PROXY", "OLLAMA_HOST", "LLAMACPP_BASE_URL", "LMSTUDIO_BASE_URL"], proxy
            ),
            **variables,
        }
        command = [os.environ["LONGREIN"], *arguments]
        run = subprocess.run(
            command,
            env=environment,
            cwd=self.home / "work",
            input="",
            capture_output=True,
            text=True,
            timeout=120,
            check=False,
        )
        return run.stdout + run.stderr

    def turn(self, variables: dict[str, str], *flags: str) -> Request:
        self.assertIn(TEXT, self.longrein(variables, "-p", "Grüße", *flags))
        return self.proxy.posts[-1]

    def assert_signed(self, request: Request, credentials: Credentials, region: str) -> None:
        self.assertEqual(request.url, f"https://bedrock-runtime.{region}.amazonaws.com/anthropic/v1/messages")
        fields = dict(part.strip().split("=") for part in request.headers["authorization"].split(" ", 1)[1].split(","))
        signed = {name: request.headers[name] for name in fields["SignedHeaders"].split(";")}
        theirs = AWSRequest("POST", request.url, signed, request.body)
        theirs.context["timestamp"] = signed["x-amz-date"]
        signer = SigV4Auth(credentials, "bedrock", region)
        self.assertEqual(signed["x-amz-content-sha256"], signer.payload(theirs))
        self.assertEqual(signed.get("x-amz-security-token"), credentials.token)
        self.assertEqual(fields["Credential"], signer.scope(theirs))
        self.assertEqual(
            fields["Signature"],
            signer.signature(signer.string_to_sign(theirs, signer.canonical_request(theirs)), theirs),
        )

    def test_aws_variables(self) -> None:
        keys = {
            "AWS_ACCESS_KEY_ID": "ASIADUMMY",
            "AWS_SECRET_ACCESS_KEY": SECRET,
            "AWS_SESSION_TOKEN": "session/token==",
        }
        request = self.turn({**BEDROCK, **keys, "AWS_REGION": "eu-west-1"})
        self.assert_signed(request, Credentials("ASIADUMMY", SECRET, "session/token=="), "eu-west-1")

    def test_aws_profile(self) -> None:
        profile = "[{}]\naws_access_key_id = {}\naws_secret_access_key = " + SECRET + "\n"
        self.file(".aws/credentials", profile.format("default", "AKIAOTHER") + profile.format("work", "AKIAWORK"))
        self.file(".aws/config", "[profile work]\nregion = us-west-2\n")
        self.assert_signed(self.turn({**BEDROCK, "AWS_PROFILE": "work"}), Credentials("AKIAWORK", SECRET), "us-west-2")

    def test_aws_credential_process(self) -> None:
        printed = json.dumps({"Version": 1, "AccessKeyId": "AKIAPROCESS", "SecretAccessKey": SECRET})
        program = self.file("bin/vault", f"#!/bin/sh\necho '{printed}'\n")
        self.file(".aws/config", f"[default]\ncredential_process = {program}\n")
        self.assert_signed(self.turn(BEDROCK), Credentials("AKIAPROCESS", SECRET), "us-east-1")

    def test_google_service_account(self) -> None:
        key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
        pem = serialization.Encoding.PEM
        private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
        account = {
            "type": "service_account",
            "project_id": "hive",
            "client_email": "robot@hive.example",
            "private_key": private.decode(),
        }
        variables = {
            "GOOGLE_APPLICATION_CREDENTIALS": self.file("key.json", json.dumps(account)),
            "CLOUD_ML_REGION": "us-east5",
        }
        request = self.turn({**VERTEX, **variables}, "--model=haiku")
        models = (
            "https://us-east5-aiplatform.googleapis.com/v1/projects/hive/locations/us-east5/publishers/anthropic/models"
        )
        self.assertEqual(request.url, f"{models}/claude-haiku-5-5:streamRawPredict")
        self.assertEqual(request.headers["authorization"], f"Bearer {TOKEN}")
        self.assertEqual(json.loads(request.body)["anthropic_version"], "vertex-2023-10-16")
        self.assertNotIn("model", json.loads(request.body))
        exchange = self.proxy.posts[0]
        assertion = urllib.parse.parse_qs(exchange.body.decode())["assertion"][0]
        claims = google.auth.jwt.decode(assertion, public, audience=exchange.url)  # type: ignore[no-untyped-call]
        self.assertEqual(claims["iss"], "robot@hive.example")
        self.assertEqual(claims["scope"], "https://www.googleapis.com/auth/cloud-platform")

    def test_google_user_with_gemini(self) -> None:
        user = {
            "type": "authorized_user",
            "client_id": "id",
            "client_secret": "dummy",
            "refresh_token": "dummy-refresh",
            "quota_project_id": "hive",
        }
        self.file(".config/gcloud/application_default_credentials.json", json.dumps(user))
        request = self.turn({}, "--model=vertex/gemini-3.8-flash")
        models = "https://aiplatform.googleapis.com/v1/projects/hive/locations/global/publishers/google/models"
        self.assertEqual(request.url, f"{models}/gemini-3.8-flash:streamGenerateContent?alt=sse")
        self.assertEqual(request.headers["authorization"], f"Bearer {TOKEN}")
        self.assertIn(b"dummy-refresh", self.proxy.posts[0].body)

    def test_azure_token_from_its_tool(self) -> None:
        self.file("bin/az", f"#!/bin/sh\necho {TOKEN}\n")
        self.longrein(
            {"AZURE_OPENAI_ENDPOINT": "https://hive.openai.azure.com/"},
            "-p",
            "go",
            "--model=azure/mine",
            "--max-turns=1",
            "--set=max_seconds=2",
        )
        self.assertEqual(self.proxy.posts[0].url, "https://hive.openai.azure.com/openai/v1/responses")
        self.assertEqual(self.proxy.posts[0].headers["authorization"], f"Bearer {TOKEN}")

    def test_the_real_catalogue(self) -> None:
        with zipfile.ZipFile(os.environ["LITELLM_WHEEL"]) as wheel:
            catalogue = wheel.read("litellm/model_prices_and_context_window_backup.json")
        address = "https://raw.githubusercontent.com/BerriAI/litellm/main/model_prices_and_context_window.json"
        self.proxy.files[address] = catalogue
        self.longrein({}, "models", "--refresh")
        listed = {
            model["name"]: model for model in json.loads(self.longrein({"OPENAI_API_KEY": "dummy"}, "models", "--json"))
        }
        self.assertRegex(listed["openai/gpt-4o-mini"]["note"], r"128k.*\$0\.15")


unittest.main()
