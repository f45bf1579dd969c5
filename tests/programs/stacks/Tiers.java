// Runs through the JVM's tiers: interpreter, adapters, OSR, deoptimisation and exceptions.
// probe() prints the JVM's own stack with one write to standard output.
import java.io.FileDescriptor;
import java.io.FileOutputStream;
import java.io.IOException;

public class Tiers {
    static final FileOutputStream out = new FileOutputStream(FileDescriptor.out);
    static final RuntimeException failure = new RuntimeException();
    static long sink;

    interface Shape { int area(int i) throws IOException; }
    static class Square implements Shape { public int area(int i) throws IOException { return leaf(i); } }
    static class Circle implements Shape { public int area(int i) throws IOException { return leaf(i) + 1; } }
    static class Star implements Shape { public int area(int i) throws IOException { return leaf(i) + 2; } }
    static final Shape[] shapes = { new Square(), new Circle(), new Star() };

    static void probe() throws IOException {
        StackTraceElement[] frames = new Throwable().getStackTrace();
        StringBuilder line = new StringBuilder();
        for (int i = frames.length - 1; i > 0; i--)
            line.append(frames[i].getMethodName()).append(i > 1 ? ';' : '\n');
        out.write(line.toString().getBytes());
    }

    static int leaf(int i) throws IOException {
        if (i % 701 == 700)
            probe();
        return i;
    }

    static int dive(int depth, int i) throws IOException {
        if (depth > 0)
            return dive(depth - 1, i) + 1;
        if (i % 50 == 1)
            throw failure;
        return shapes[i % 3].area(i);
    }

    static int guarded(int i) throws IOException {
        try {
            return dive(3, i);
        } catch (RuntimeException caught) {
            return leaf(700 * (i % 500 == 1 ? 1 : 0));
        }
    }

    static void rebuild() throws IOException {
        for (int i = 0; i < 100000; i++)
            sink += i == 10 || i == 99000 ? leaf(700) : i;
    }

    static int handle(int i) throws IOException {
        if (i == 7000)
            rebuild();
        return guarded(i);
    }

    public static void main(String[] arguments) throws IOException {
        for (int i = 0; i < 8000; i++)
            sink += handle(i);
        probe();
    }
}
