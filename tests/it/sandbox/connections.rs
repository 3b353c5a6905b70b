//! Connections that go past the proxy, and pseudo-terminals. Every server is the test's own.

use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use portable_pty::{PtySize, native_pty_system};

use super::{answer, fetch, web_server};
use crate::shell::{Runner, on_runners, results};
use crate::support::*;

on_runners!(os: Os, landlock: Landlock; [
    a_silent_failure_still_names_the_port,
    a_port_is_asked_about_while_the_command_waits,
    a_program_that_ignores_the_proxy_reaches_granted_hosts_alone,
    a_granted_port_that_nothing_serves_refuses,
    a_test_reaches_its_own_server,
    a_daemon_of_an_earlier_command_is_reached_at_once,
    a_terminal_can_be_made_and_the_users_stay_closed,
]);

/// Asks for a page with a bare socket, and prints the answer or "closed".
fn raw_client(scene: &Scene) {
    let code = "import socket, sys
try:
    s = socket.create_connection((sys.argv[1], int(sys.argv[2])), timeout=30)
    s.sendall(b'GET /page HTTP/1.1\\r\\n\\r\\n')
    got = b''
    while not got.endswith(b'heron') and (more := s.recv(999)): got += more
    print(got.decode())
except OSError: print('closed')";
    scene.file("get.py", code);
}

fn a_silent_failure_still_names_the_port(scene: Scene) {
    raw_client(&scene);
    let port = web_server("127.0.0.1");
    let run = scene.run([bash(&format!("python3 get.py localhost {port}")), done()], &[ALLOW]).ok();
    let way = format!("sandbox.ports=[{port}]");
    assert_has(&run.results()[0], &["closed", &format!("port {port} of this machine"), &way]);
    assert_has(&run.err, &[&way]);
}

fn a_port_is_asked_about_while_the_command_waits(scene: Scene) {
    let ports = [web_server("127.0.0.1"), web_server("127.0.0.1")];
    let [first, second] = ports.map(|port| bash(&format!("echo {port} >> log; {}", fetch("localhost", port))));
    let terminal = scene.screen([first, second, done()], &[ALLOW]);
    terminal.submit("go");
    answer(&terminal, &format!("reach port {}", ports[0]), "y");
    answer(&terminal, &format!("reach port {}", ports[1]), "n");
    terminal.wait_for(DONE);
    let [granted, declined] = terminal.provider.results().try_into().unwrap();
    assert_has(&granted, &["heron", "allowed it"]);
    assert_has(&declined, &["Connection refused", "chose not to allow"]);
    scene.holds("log", format!("{}\n{}\n", ports[0], ports[1]));
}

fn a_program_that_ignores_the_proxy_reaches_granted_hosts_alone(scene: Scene) {
    if !cfg!(target_env = "gnu") {
        return println!("left out: only the GNU C library can be told to look names up over TCP");
    }
    raw_client(&scene);
    let seen = Arc::new(Mutex::new(Vec::new()));
    let noted = seen.clone();
    // It plays the user's own proxy, so no name is looked up for real.
    let proxy = http::Server::start(move |request, out| {
        noted.lock().unwrap().push(format!("{} {}", request.method, request.path));
        out.send(if request.method == "GET" { 200 } else { 403 }, &[], "heron")
    });
    let scene = scene.env("all_proxy", proxy.url()).env("no_proxy", "127.0.0.1");
    let commands = ["python3 get.py repo.test 80", "python3 get.py repo.test 443", "python3 get.py other.test 80"];
    let [plain, refused_upstream, other] = results(&scene, commands, &["--set=sandbox.hosts=repo.test"]);
    assert_has(&plain, &["heron"]);
    assert_eq!(refused_upstream, "closed\n");
    assert_has(&other, &["closed", "blocked a connection to other.test"]);
    assert_eq!(*seen.lock().unwrap(), ["GET http://repo.test/page", "CONNECT repo.test:443"]);
}

fn a_granted_port_that_nothing_serves_refuses(scene: Scene) {
    raw_client(&scene);
    // Held at another address, so that nothing else takes the number.
    let holder = TcpListener::bind("127.0.0.3:0").unwrap();
    let port = holder.local_addr().unwrap().port();
    let command = format!("python3 get.py 127.0.0.4 {port}");
    assert_eq!(results(&scene, [&command], &[&format!("--set=sandbox.ports=[{port}]")]), ["closed\n"]);
}

fn a_test_reaches_its_own_server(scene: Scene) {
    let code = "import asyncio, socket
async def main(address):
    server = await asyncio.start_server(lambda _, writer: (writer.write(b'heron'), writer.close()), address, 0)
    port = server.sockets[0].getsockname()[1]
    reader, _ = await asyncio.open_connection('localhost', port)
    print(await reader.read())
    socket.create_connection(('127.0.0.1', port))
for address in ['127.0.0.1', '0.0.0.0']: asyncio.run(main(address))";
    scene.file("test.py", code);
    assert_eq!(results(&scene, ["python3 -W ignore test.py"], &[]), ["b'heron'\n".repeat(2)]);
}

fn a_daemon_of_an_earlier_command_is_reached_at_once(scene: Scene) {
    raw_client(&scene);
    let code = "import os, socket
server = socket.create_server(('127.0.0.1', 0))
open('port', 'w').write(str(server.getsockname()[1]))
if os.fork(): exit()
os.setsid(); os.closerange(0, 3); os.closerange(7, 8)
client, _ = server.accept(); client.recv(999); client.sendall(b'heron')";
    scene.file("serve.py", code);
    assert_eq!(results(&scene, ["python3 serve.py", "python3 get.py localhost $(cat port)"], &[])[1], "heron\n");
}

fn a_terminal_can_be_made_and_the_users_stay_closed(scene: Scene) {
    let users = native_pty_system().openpty(PtySize::default()).unwrap();
    let code = format!(
        "import os, pty
try: os.open({:?}, os.O_RDWR); print('opened')
except OSError: print('closed')
pty.spawn(['sh', '-c', 'test -t 0 && echo heron > /dev/tty'])",
        users.master.tty_name().unwrap()
    );
    scene.file("term.py", code);
    assert_has(&results(&scene, ["python3 term.py"], &[])[0], &["closed\nheron"]);
}

#[test]
#[cfg_attr(not(has_landlock), ignore = "needs Landlock")]
fn doctor_gives_the_steps_to_the_full_sandbox() {
    let scene = Runner::Landlock.scene();
    let program = std::fs::canonicalize(BINARY).unwrap();
    let profile = format!("profile longrein \"{}\" flags=(unconfined) {{ userns, }}", program.display());
    assert_has(&scene.command(&["doctor"]).out, &[&profile, "sudo apparmor_parser -r /etc/apparmor.d/longrein"]);
}
