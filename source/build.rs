fn main() -> std::io::Result<()> {
    eywa_layout::order_code()
}
