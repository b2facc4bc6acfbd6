"""Running agents and other long-lived processes for one test."""

import json
import subprocess
import uuid

from harness.program import PATIENCE, PROGRAM, flightrec, wait_until

# A test's own -s comes later and wins.
SMALL = ["kernel.size=4MB", "user.size=4MB", "snapshots.min_free=0", "snapshots.after=0"]


def unique_name(stem):
    """A process name that no --target of another test, and no other process, has."""
    return f"{stem}{uuid.uuid4().hex[:6]}"


class Agent:
    """`flightrec run` on a folder of its own. It never records a process that the test did not name."""

    def __init__(self, folder, arguments, command, kernel, options):
        self.folder = folder
        self.log_path = folder.with_name(f"{folder.name}-{unique_name('')}.stderr")
        arguments = [str(argument) for argument in arguments]
        if not command and not {"--target", "--pid"} & set(arguments):
            arguments += ["--target", unique_name("nobody")]
        settings = [*SMALL, f"kernel.enabled={'yes' if kernel else 'no'}"]
        # The default group `disk` watches every process's requests, which is for a guest machine.
        if not any(argument.startswith("kernel.events=") for argument in arguments):
            settings.append("kernel.events=process")
        line = [PROGRAM, "run", "--dir", folder, *(word for text in settings for word in ("-s", text)), *arguments]
        if command:
            line += ["--", *map(str, command)]
        options.setdefault("stdin", subprocess.PIPE)
        options.setdefault("stdout", subprocess.PIPE)
        with open(self.log_path, "wb") as log:
            self.process = subprocess.Popen(line, stderr=log, text=True, **options)

    def ask(self, name, *arguments, **options):
        return flightrec(name, "--dir", self.folder, *arguments, **options)

    def log(self):
        return self.log_path.read_text(errors="replace")

    def status(self):
        return json.loads(self.ask("status", "--json", status=None).stdout)

    def rule(self, name):
        return next(rule for rule in self.status()["rules"] if rule["name"] == name)

    def wait_ready(self):
        def answers():
            assert self.process.poll() is None, f"the agent ended with {self.process.returncode}: {self.log()}"
            return self.ask("status", status=None).returncode != 3

        wait_until(answers, "the agent to record")
        return self

    def wait_attached(self, pid):
        wait_until(lambda: any(each["pid"] == pid for each in self.status()["processes"]), f"attachment to {pid}")

    def snapshots(self):
        return sorted((self.folder / "snapshots").glob("[!.]*"))

    def wait_snapshots(self, count=1):
        try:
            wait_until(lambda: len(self.snapshots()) >= count, f"{count} snapshot(s)")
        except AssertionError as failure:
            raise AssertionError(f"{failure}; the agent said:\n{self.log()}") from None
        return self.snapshots()

    def snapshot(self, *arguments):
        return self.folder / self.ask("snapshot", *arguments).stdout.strip()

    def wait(self):
        status = self.process.wait(PATIENCE)
        assert "Sanitizer" not in self.log() and "runtime error:" not in self.log(), self.log()
        return status

    def stop(self):
        self.ask("stop")
        return self.wait()


class Processes:
    def __init__(self, scratch):
        self.scratch = scratch
        self.agents = []
        self.others = []

    def agent(self, *arguments, command=None, kernel=False, folder="agent", ready=True, **options):
        """Starts an agent. COMMAND's standard input and output are agent.process.stdin and .stdout."""
        agent = Agent(self.scratch / folder, arguments, command, kernel, options)
        self.agents.append(agent)
        return agent.wait_ready() if ready else agent

    def start(self, *command, **options):
        options.setdefault("stdin", subprocess.PIPE)
        options.setdefault("stdout", subprocess.PIPE)
        self.others.append(subprocess.Popen([str(word) for word in command], text=True, **options))
        return self.others[-1]

    def end_all(self):
        for process in self.others:
            process.kill()
            process.wait()
        for agent in self.agents:
            agent.process.terminate()
            try:
                agent.process.wait(PATIENCE)
            except subprocess.TimeoutExpired:
                agent.process.kill()
                agent.process.wait()
        for folder in {agent.folder for agent in self.agents if agent.process.returncode < 0}:
            flightrec("cleanup", "--dir", folder, status=None)
        for agent in self.agents:
            print(agent.log())
            assert "Sanitizer" not in agent.log() and "runtime error:" not in agent.log()
