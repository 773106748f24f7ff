import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.TableEnvironment;

/** Runs Flink SQL within this one JVM, with no cluster. */
public final class Statements {
  private Statements() {}

  /**
   * Runs the statements of a file in turn, and prints the CPU seconds that each took.
   *
   * @param arguments the file, and then settings as key=value
   */
  public static void main(String[] arguments) throws Exception {
    Configuration settings = new Configuration();
    for (int i = 1; i < arguments.length; i++) {
      String[] setting = arguments[i].split("=", 2);
      settings.setString(setting[0], setting[1]);
    }
    TableEnvironment tables = TableEnvironment.create(settings);
    for (String statement : Files.readString(Path.of(arguments[0])).split(";\n")) {
      double before = cpuSeconds();
      tables.executeSql(statement).await();
      System.out.println(cpuSeconds() - before);
    }
  }

  private static double cpuSeconds() {
    return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos() / 1e9;
  }
}
