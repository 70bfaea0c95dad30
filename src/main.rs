fn main() -> std::process::ExitCode {
    elastic_cluster::cli::main()
}
