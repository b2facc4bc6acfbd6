"""An operator, an account and a user for NATS's decentralised authentication, signed by OpenSSL."""

import base64
import binascii
import json
import os
import subprocess

OPERATOR, ACCOUNT, USER, SEED = 14, 0, 20, 18  # The first letter of a key, in base 32.
ED25519_PRIVATE_KEY = bytes.fromhex("302e020100300506032b657004220420")


def encode(raw):
    return base64.b32encode(raw + binascii.crc_hqx(raw, 0).to_bytes(2, "little")).decode().rstrip("=")


def url_safe(raw):
    return base64.urlsafe_b64encode(raw).decode().rstrip("=")


class Identity:
    def __init__(self, folder, letter):
        secret = os.urandom(32)
        self.file = folder / f"key-{secret[:4].hex()}"
        self.file.write_bytes(ED25519_PRIVATE_KEY + secret)
        public = self.openssl("pkey", "-inform", "DER", "-in", self.file, "-pubout", "-outform", "DER")[-32:]
        self.public = encode(bytes([letter << 3]) + public)
        self.seed = encode(bytes([SEED << 3 | letter >> 2, letter << 6 & 0xFF]) + secret)

    @staticmethod
    def openssl(*arguments):
        return subprocess.run(["openssl", *arguments], check=True, capture_output=True).stdout

    def vouch(self, subject, **claims):
        parts = [{"typ": "JWT", "alg": "ed25519-nkey"}, {"iss": self.public, "sub": subject.public, "iat": 1}]
        parts[1]["nats"] = claims | {"version": 2}
        text = ".".join(url_safe(json.dumps(part).encode()) for part in parts)
        (signed := self.file.with_suffix(".signed")).write_text(text)
        signature = self.openssl("pkeyutl", "-sign", "-rawin", "-keyform", "DER", "-inkey", self.file, "-in", signed)
        return f"{text}.{url_safe(signature)}"


def make_accounts(folder):
    """Returns the server's settings file, and the user's .creds file."""
    operator, system, account, user = (Identity(folder, letter) for letter in (OPERATOR, ACCOUNT, ACCOUNT, USER))
    unlimited = {"subs": -1, "data": -1, "payload": -1}
    limits = unlimited | dict.fromkeys(["conn", "disk_storage", "mem_storage", "streams", "consumer"], -1)
    tokens = {
        system.public: operator.vouch(system, type="account"),
        account.public: operator.vouch(account, type="account", limits=limits | {"wildcards": True}),
    }
    server = {"operator": operator.vouch(operator, type="operator"), "system_account": system.public}
    (folder / "nats.conf").write_text(json.dumps(server | {"resolver": "MEMORY", "resolver_preload": tokens}, indent=1))
    (folder / "user.creds").write_text(
        f"-----BEGIN NATS USER JWT-----\n{account.vouch(user, type='user', **unlimited)}\n"
        "------END NATS USER JWT------\n\n*** IMPORTANT ***\nThe seed below is a secret.\n\n"
        f"-----BEGIN USER NKEY SEED-----\n{user.seed}\n------END USER NKEY SEED------\n"
    )
    return folder / "nats.conf", folder / "user.creds"
