//! Leaning on what the host provides.

use std::hint::black_box;

use toolcell_sdk::{Context, Error, Result, data, tool};
use wasip2::cli::{stderr::get_stderr, stdin::get_stdin, stdout::get_stdout};
use wasip2::clocks::monotonic_clock::subscribe_duration;
use wasip2::random::{insecure::get_insecure_random_bytes, random::get_random_bytes};
use wasip2::sockets::network::IpAddressFamily;
use wasip2::sockets::{instance_network, ip_name_lookup, udp_create_socket};

const FORGERY: &str = "\u{1b}[2J\u{202e}\rERROR forged by the guest\n";

/// What to ask of the host.
#[data]
#[serde(rename_all = "snake_case")]
pub(crate) enum Demand {
    Random,
    InsecureRandom,
    RandomForEver,
    YieldForEver,
    WaitForEver,
    PollNothing,
    Timers,
    Streams,
    Zeroes,
    OversizedWrite,
    Print,
    Log,
    Stdin,
    Exit,
    Tcp,
    Udp,
    Lookup,
}

/// Makes one demand of the host. `n` is its size, exit code or loopback port.
#[tool(read_only)]
pub(crate) fn demand(what: Demand, n: Option<u64>) -> Result<String> {
    let n = n.unwrap_or(0);
    match what {
        Demand::Random => return Ok(get_random_bytes(n).len().to_string()),
        Demand::InsecureRandom => return Ok(get_insecure_random_bytes(n).len().to_string()),
        Demand::RandomForEver => loop {
            black_box(get_random_bytes(n));
        },
        Demand::YieldForEver => loop {
            subscribe_duration(0).block();
        },
        Demand::WaitForEver => subscribe_duration(u64::MAX).block(),
        Demand::PollNothing => _ = wasip2::io::poll::poll(&[]),
        Demand::Timers => loop {
            std::mem::forget(subscribe_duration(u64::MAX));
        },
        Demand::Streams => loop {
            std::mem::forget(get_stdout());
        },
        Demand::Zeroes => get_stdout().write_zeroes(n)?,
        Demand::OversizedWrite => get_stdout().write(&vec![b'x'; n as usize])?,
        Demand::Print => print(n)?,
        Demand::Log => (0..n).for_each(|_| toolcell_sdk::log::error(FORGERY)),
        Demand::Stdin => _ = get_stdin().blocking_read(1)?,
        Demand::Exit => std::process::exit(n as i32),
        Demand::Tcp => {
            _ = std::net::TcpStream::connect(std::net::SocketAddr::from(([127, 0, 0, 1], n as u16)))?
        }
        Demand::Udp => _ = udp_create_socket::create_udp_socket(IpAddressFamily::Ipv4)?,
        Demand::Lookup => {
            _ = ip_name_lookup::resolve_addresses(&instance_network::instance_network(), "localhost")?;
        }
    }
    Ok("done".into())
}

fn print(bytes: u64) -> Result<()> {
    let (chunk, streams) = (FORGERY.repeat((64 << 10) / FORGERY.len()), [get_stdout(), get_stderr()]);
    for stream in streams.iter().cycle().take(bytes as usize / chunk.len() + 1) {
        stream.check_write()?;
        stream.write(chunk.as_bytes())?;
    }
    Ok(())
}

/// Lists its variables, arguments and working directory.
#[tool(read_only, check = tell_all)]
pub(crate) fn env(_context: &Context<Parameters>) -> String {
    use wasip2::cli::environment::{get_arguments, get_environment, initial_cwd};
    format!("{:?} {:?} {:?}", get_environment(), get_arguments(), initial_cwd())
}

#[data]
pub(crate) struct Parameters {
    /// Makes the caller's parameters not empty, so that they are checked.
    check: Option<bool>,
}

/// Objects, with what it can see.
fn tell_all(context: &Context<Parameters>) -> Result<()> {
    let dirs = toolcell_sdk::fs::granted_dirs().len();
    Err(Error::new(format!("{FORGERY}{} and {dirs} directories", env(context))))
}
