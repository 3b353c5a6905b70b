fn main() -> std::process::ExitCode {
    longrein::run()
}
