"""What is taken for a secret or for personal text, and what is not. What «these marks» enclose must go."""

import random
import re
import string

import pytest

from harness.program import dump, flightrec
from harness.snapshots import event, write_lines

SECRETS = r"""
Server=db;User Id=sa;Password=«Tr0ub4dor&3»;Encrypt=true
Host=db; Password=«correct horse battery»; Pooling=true
Password=«two words»;Server=db
Driver={SQL Server};Pwd=«{a;b c}»;Uid=sa
Data Source=db;Password='«it''s; here»';User=sa
Cannot open "Server=db;Pwd=«qwerty»". Try again
AccountName=acme;AccountKey=«Zm9vYmFy/Zm9v+YmFy==»;EndpointSuffix=core.windows.net
Endpoint=sb://acme.example/;SharedAccessKeyName=Root;SharedAccessKey=«abcDEF+ghi=»
cache:6379,password=«p@ss,w0rd!»,ssl=True
dotnet Shop.dll --password «hunter2» --port 80
dotnet Shop.dll --db-password=«a;b$c» --port=80
dotnet Shop.dll --Jwt:Secret "«with some spaces»" --verbose
tool.exe /user:bob /password:«S3cr3t!» /q
msbuild /p:ApiKey=«oy2abcdef» /m
java -Djavax.net.ssl.keyStorePassword=«changeit» -jar a.jar
pwsh -File a.ps1 -Token «abcdef» -Force
env PGPASSWORD=«pässwörd» AWS_SECRET_ACCESS_KEY=«wJalr/K7MDENG» STRIPE_KEY=«a1b2c3d4e5» psql
mysql -u root -p«r00tpw» shop
sqlcmd.exe -S db -U sa -P «sapw» -Q go
net use \\srv\share /user:bob «sharepw»
C:\Windows\net.exe use Z: "\\srv\my share" "«two words»" /user:CORP\bob /persistent:no
net user bob «newpw» /add
schtasks /create /tn backup /ru bob /RP «taskpw» /sc daily
signtool sign /f key.pfx /p «pfxpw» shop.exe
ConvertTo-SecureString -String '«pspw»' -AsPlainText
/usr/bin/redis-cli -h cache -a «redispw» ping
curl -u bob:«curlpw» https://example.com/
curl -H "Authorization: Bearer «abc.def»" https://example.com/
curl -H 'X-Api-Key: «k-one»' https://example.com/
Authorization: Basic «dXNlcjpwYXNz»
Proxy-Authorization: Digest «username="bob", response="6629fae4"»
Cookie: «sid=31d4d96e; lang=en»
[Accept, */*],[Authorization, Bearer «shorty»],[Host, example.com]
refused bearer «mF_9.B5f-4.1JqM» just now
postgres://app:«s3cret»@db:5432/shop
amqp://guest:«p/a@ss#1»@broker/vhost
app:«go@pw1»@tcp(db:3306)/shop
jdbc:oracle:thin:scott/«tiger»@db:1521/shop
state Password%3D«enc0ded%26a»
redis://:«onlypw»@cache:6379/0
https://«deploy0token»@git.example.com/a.git
GET /a?user=«bob»&sig=«abc%2Fdef»&empty=&page=«2» failed
https://example.com/cb#access_token=«frag»&state=«xyz»
https://example.com/reset?«8f14e45fceea167a»
https://hooks.slack.com/services/T«0000000/B0000000/XXXXXXXXXXXXXXXX»
POST /api/webhooks/«123456789012345678/abcDEFghi_jkl»
{"user":"bob","password":"«a \"quoted\" one»","age":3}
{\"clientSecret\":\"«nested»\",\"a\":1}
{\u0022apiKey\u0022:\u0022«escaped»\u0022}
{"Key":"Password","Value":"«paired»"}
["run","--token","«listed»","-v"]
<add key="SmtpPassword" value="«inxml»" />
<Password>«in element»</Password>
db_password: «inyaml»
Login { User = bob, Password = «inrecord», Remember = True }
the password is «l3tme1nnow» for today
ALTER ROLE app WITH PASSWORD '«insql»'
CREATE USER app IDENTIFIED BY '«inmysql»'
INSERT INTO users (name, password) VALUES ('«bob»', '«inrow»')
got «eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2lnbmF0dXJl».
id «AKIAIOSFODNN7EXAMPLE» and «ghp_0123456789abcdefghijABCDEFGHIJ012345»
using «sk_live_0123456789abcdef», «xoxb-1234-5678-abcdefgh»
-----BEGIN RSA PRIVATE KEY-----«MIIEow+IBAAK/CAQ==»-----END RSA PRIVATE KEY----- follows
first secret=«Repeated-9»; then «Repeated-9» alone
"""

ORDINARY = r"""
net use Z: \\srv\share * /user:bob && echo mapped
net user bob /domain
the net use of memory grew
System.Private.CoreLib, Version=8.0.0.0, Culture=neutral, PublicKeyToken=7cec85d7bea7798e
   at Acme.Auth.CheckPassword(String password, CancellationToken cancellationToken) in /src/Auth.cs:line 42
An item with the same key has already been added. Key: 42
The given key 'colour' was not present in the dictionary.
Unexpected token: '<' at position 0
Invalid token: expired
The password is incorrect. Password must have 8 characters.
password authentication failed for user "app"
Token validation failed; token expired at 12:00:03
Basic authentication is not supported. Bearer token missing.
WWW-Authenticate: Bearer error="invalid_token"
Authorization failed for the request. Set-Cookie: {Cookie}.
SELECT u."Id" FROM users u WHERE u."Password" = @__password_0 AND token = $1 AND secret = ?
Signing in {User} with password {Password} and token={Token}
PWD=/srv/app OLDPWD=/root HOME=/root
Server=db;Password=;Integrated Security=true
cacheKey=product:12345 PartitionKey=tenant42 key=name
max_tokens=4096 passed=12 bypass=true tokenizer=bpe PasswordLength=12
mkdir -p /var/lib/app && ssh -p 2222 host && docker run -u 1000:1000 image
https://example.com:8443/users/bob@example.com/orders#top
http://[::1]:5000/health and git@example.com:acme/shop.git
Is it ready? yes=1. What? Nothing.
/api/services/tracking/shipments-by-customer /bottles/0123456789012345678901234
void Acme.Token::Refresh(int) risk-assessment-for-all-the-new-customers
commit 3f786850e387550fdab836ed7e6dc881de23001b trace 00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01
{"password":null,"token":"","secrets":{}}
-----BEGIN CERTIFICATE-----MIIBszCCAVmg-----END CERTIFICATE-----
"""

PERSONAL = {
    "message": r"""
Could not find user «alice» («alice»@«wonder».«example») after 3 attempts
Connection to «10».«20».«30».«40»:«5432» timed out after 30000 ms
Connection refused («db7».«corp».«example»:«5432»)
«card» «4111» «1111» «1111» «1111», «phone» «555»-«123»-«4567», «born» «1980»-«02»-«29»
2026-01-02T03:04:05.678Z error: «José» «山田» failed in 2.5s
Unhandled exception. System.IO.IOException: file '/home/«bob»/«taxes».pdf' is locked
   at Acme.Prices.Refresh(String name, Int32 n) in /home/«bob»/src/Prices.cs:line 1234
  File "/usr/lib/python3.11/«jobs».py", line 1207, in read_prices
KeyError: '«zelda»'
    at Prices.reload (/srv/node_modules/«jobs»/«main».js)
""",
    "path": r"""
/api/v1/users/«48213»/orders/«7»
C:\Users\«Carol»\Documents\Shop.dll
/usr/lib/libc.so.6
""",
    "sql": r"""
SELECT u."Name", t1.zip FROM people u WHERE u.mail = '«dave»@«home».«example»' AND age > «41» AND id = @p0 OR b = $1
INSERT INTO notes (a, b) VALUES ("«erin»", '«user»''«s» «text»') -- «for» «frank»
""",
    "anything": "«Grace» «Hopper» «12»\ntimeout",
    "host": "«api».«example»",
}


def cleaned(scratch, fields, *options):
    source = write_lines(scratch / "in.jsonl", [event(n, "Acme/Said", each) for n, each in enumerate(fields)])
    flightrec("pack", source, "-o", scratch / "out.zip", *options)
    return [each["fields"] for each in dump(scratch / "out.zip")]


def lines_of(text):
    return text.strip("\n").split("\n")


def unmarked(line):
    return re.sub("[«»]", "", line)


def starred(line):
    return re.sub("«(.*?)»", lambda found: "*" * len(found[1].encode()), line)


def test_secrets_go_and_the_text_around_them_stays(scratch):
    lines = lines_of(SECRETS)
    got = cleaned(scratch, [{"message": unmarked(line)} for line in lines])
    assert [each["message"] for each in got] == [starred(line) for line in lines]


def test_ordinary_text_is_untouched(scratch):
    lines = lines_of(ORDINARY)
    got = cleaned(scratch, [{"message": line} for line in lines])
    assert [each["message"] for each in got] == lines


def test_a_field_is_judged_by_its_name_and_by_what_holds_it(scratch):
    fields = {"dbPassword": "abc", "pin": 1234, "secrets": {"smtp": ["de"]}, "argv": ["a", "--api-key", "fg", "b"]}
    fields |= {"headers": [{"Key": "Cookie", "Value": "a=b"}, {"Key": "Host", "Value": "h"}], "QueryString": "a=1&b=22"}
    kept = {"MethodToken": 100663297, "key": "colour", "HasPassword": True, "tokens": 12, "last": [None, {}]}
    expected = {"dbPassword": "***", "pin": 0, "secrets": {"smtp": ["**"]}, "argv": ["a", "--api-key", "**", "b"]}
    expected |= {"headers": [{"Key": "Cookie", "Value": "***"}, {"Key": "Host", "Value": "h"}]}
    expected |= {"QueryString": "a=*&b=**"}
    assert cleaned(scratch, [fields | kept]) == [expected | kept]


def test_redacting_replaces_what_varies_and_nothing_else(scratch):
    lines = [(name, line) for name, text in PERSONAL.items() for line in lines_of(text)]
    got = cleaned(scratch, [{name: unmarked(line)} for name, line in lines], "--redact")
    stand_ins = {}
    for (name, line), fields in zip(lines, got, strict=True):
        parts = re.split("«(.*?)»", line)
        pattern = "".join(f"(\\w{{{len(part)}}})" if n % 2 else re.escape(part) for n, part in enumerate(parts))
        assert (found := re.fullmatch(pattern, fields[name])), (line, fields[name])
        for word, stand_in in zip(parts[1::2], found.groups()):
            assert stand_ins.setdefault(word, stand_in) == stand_in
    assert len(set(stand_ins.values())) == len(stand_ins)
    # A short word may be its own stand-in by chance.
    assert not [word for word, stand_in in stand_ins.items() if word == stand_in and len(word) > 4]
    assert sum(word == stand_in for word, stand_in in stand_ins.items()) < 5


def test_stand_ins_differ_between_values_and_between_packs(scratch):
    fields = [{"customer": f"{n:03}"} for n in range(1000)] + [{"customer": "Wolfeschlegel"}]
    first, second = ([each["customer"] for each in cleaned(scratch, fields, "--redact")] for _ in range(2))
    assert len(set(first)) == len(fields) and first[-1] != second[-1]


@pytest.mark.parametrize("options", [[], ["--redact"]])
def test_any_text_keeps_its_length_and_a_planted_password_never_survives(scratch, options):
    chance = random.Random(13)
    pieces = re.findall(r"\w+|\W", unmarked(SECRETS) + ORDINARY)
    fields = []
    for _ in range(2000):
        secret = "".join(chance.choices(string.ascii_letters, k=12))
        noise = "".join(chance.choices(pieces, k=chance.randrange(20)))
        fields.append({"before": noise, "message": f"{noise}\npassword={secret} {noise}", "n": len(fields)})
    for before, after in zip(fields, cleaned(scratch, fields, *options), strict=True):
        assert re.search(r"\npassword=(\w{12})", before["message"])[1] not in after["message"], before
        assert [len(after[name].encode()) for name in ("before", "message")] == [
            len(before[name].encode()) for name in ("before", "message")
        ]
