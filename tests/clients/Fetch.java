import java.net.URI;
import java.net.URL;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;

/** usage: java Fetch URL. Fetches it with each of the JDK's two clients. */
class Fetch {
	public static void main(String[] arguments) throws Exception {
		new URL(arguments[0]).openStream().transferTo(System.out);

		var request = HttpRequest.newBuilder(URI.create(arguments[0])).build();
		var response = HttpClient.newHttpClient().send(request, HttpResponse.BodyHandlers.ofString());
		System.out.print(response.version() + " " + response.statusCode() + " " + response.body());
	}
}
