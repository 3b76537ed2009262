import java.io.StringReader;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.SQLException;
import org.postgresql.PGConnection;

/** JDBC: batches, a fetch size, and BEGIN sent along with a transaction's first statement. */
public final class WithJdbc {
    public static void main(String[] arguments) throws Exception {
        var env = System.getenv();
        String url = "jdbc:postgresql://%s:%s/%s"
                .formatted(env.get("PGHOST"), env.get("PGPORT"), env.get("PGDATABASE"));
        try (var connection = DriverManager.getConnection(url, env.get("PGUSER"), env.get("PGPASSWORD"))) {
            expect(true, connection.isValid(60));
            connection.setAutoCommit(false);
            write(connection);
            read(connection);
            var rows = new StringReader("21\tapple\n22\tapple\n23\tapple\n");
            var copy = connection.unwrap(PGConnection.class).getCopyAPI();
            expect(3L, copy.copyIn("COPY fruit FROM STDIN", rows));
            connection.commit();
        }
    }

    private static void write(Connection connection) throws SQLException {
        var insert = connection.prepareStatement("INSERT INTO fruit VALUES (?, ?)");
        for (int id = 1; id <= 20; id++) {
            fruit(insert, id).addBatch();
        }
        expect(20, insert.executeBatch().length);
        connection.commit();
        expectFailure(connection, "23505", fruit(insert, 1)::executeUpdate);

        // The first runs, the second fails, and the server skips the third.
        for (int id : new int[] {21, 1, 22}) {
            fruit(insert, id).addBatch();
        }
        expectFailure(connection, "23505", insert::executeBatch);

        var update = connection.prepareStatement("UPDATE fruit SET name = ? WHERE id <= ?");
        update.setString(1, "pear");
        update.setInt(2, 5);
        expect(5, update.executeUpdate());
        connection.commit();
    }

    private static void read(Connection connection) throws SQLException {
        var select = connection.prepareStatement("SELECT name FROM fruit WHERE id <= ?");
        for (int id = 1; id <= 10; id++) {
            select.setInt(1, id);
            expect(id, count(select.executeQuery()));
        }
        expectFailure(connection, "42703", connection.prepareStatement("SELECT colour FROM fruit")::executeQuery);

        var scan = connection.prepareStatement("SELECT id FROM fruit ORDER BY id");
        scan.setFetchSize(8);
        expect(20, count(scan.executeQuery()));
    }

    private static PreparedStatement fruit(PreparedStatement insert, int id) throws SQLException {
        insert.setInt(1, id);
        insert.setString(2, "apple");
        return insert;
    }

    private static int count(ResultSet rows) throws SQLException {
        int count = 0;
        while (rows.next()) {
            count++;
        }
        return count;
    }

    private interface Work {
        void run() throws SQLException;
    }

    private static void expectFailure(Connection connection, String sqlstate, Work work) throws SQLException {
        String outcome = "success";
        try {
            work.run();
        } catch (SQLException error) {
            outcome = error.getSQLState();
        }
        expect(sqlstate, outcome);
        connection.rollback();
    }

    private static void expect(Object expected, Object actual) {
        if (!expected.equals(actual)) {
            throw new AssertionError("expected " + expected + " but got " + actual);
        }
    }
}
