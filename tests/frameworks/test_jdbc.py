import os

PROGRAM = """
import java.sql.*;
import java.util.*;

public class Migrate {
    public static void main(String[] arguments) throws Exception {
        var given = System.getenv();
        var url = "jdbc:postgresql://%s:%s/%s?prepareThreshold=-1".formatted(given.get("PGHOST"), given.get("PGPORT"), given.get("PGDATABASE"));
        try (var connection = DriverManager.getConnection(url, given.get("PGUSER"), given.get("PGPASSWORD"))) {
            connection.createStatement().execute("CREATE TABLE history (id serial, n bigint, x float8, u uuid, b bytea, d numeric, t text)");
            connection.setAutoCommit(false);
            var record = connection.prepareStatement("INSERT INTO history (n, x, u, b, d, t) VALUES (?, ?, ?, ?, ?, ?)", new String[] {"id"});
            add(record, 1);
            connection.createStatement().execute("ALTER TABLE orders ALTER total TYPE bigint; ALTER TABLE orders ADD rate float8");
            var fill = connection.prepareStatement("UPDATE orders SET rate = ? * total WHERE total > ?");
            fill.setDouble(1, 0.1);
            fill.setLong(2, 100);
            add(record, fill.executeUpdate());
            var point = connection.setSavepoint();
            add(record, 2);
            connection.rollback(point);
            connection.commit();
            add(record, 3);
            connection.commit();
        }
    }

    static void add(PreparedStatement record, long n) throws Exception {
        record.setLong(1, n);
        record.setDouble(2, 1.0 / 3);
        record.setObject(3, new UUID(n, n));
        record.setBytes(4, new byte[] {0, '\\'', (byte) 200});
        record.setBigDecimal(5, new java.math.BigDecimal("1.50"));
        record.setString(6, n == 1 ? null : "it's $1");
        record.executeUpdate();
    }
}
"""


def test_binary_parameters_and_named_statements(write, orders, compare, ours):
    write("Migrate.java", PROGRAM)
    compare(f"java -cp {os.environ['JDBC_JAR']} Migrate.java", "orders", ["SELECT n, x, u, b, d, t FROM history ORDER BY id"])
    assert ours.changes() == [("transform", "completed")]
