//! An Eywa source: offers streams and graphs, and runs work functions beside the sensor.
